//! The style sheets, the scripts and the icon, built into the binary. Their URLs change with their content.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};

const STYLE: &str = concat!(
    include_str!("../../assets/base.css"),
    include_str!("../../assets/controls.css"),
    include_str!("../../assets/forms.css"),
    include_str!("../../assets/content.css"),
    include_str!("../../assets/tables.css"),
    include_str!("../../assets/overview.css"),
    include_str!("../../assets/pages.css"),
    include_str!("../../assets/templates.css"),
);

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 6] = [
    ("dashboard.css", "text/css; charset=utf-8", STYLE),
    ("dashboard.js", SCRIPT, include_str!("../../assets/dashboard.js")),
    ("forms.js", SCRIPT, include_str!("../../assets/forms.js")),
    ("live.js", SCRIPT, include_str!("../../assets/live.js")),
    ("times.js", SCRIPT, include_str!("../../assets/times.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

pub fn url(name: &str) -> String {
    static VERSION: LazyLock<u64> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        ASSETS.hash(&mut hasher);
        hasher.finish()
    });
    format!("{}/assets/{:x}/{name}", super::ROOT, *VERSION)
}

pub async fn serve(Path((_version, wanted)): Path<(String, String)>) -> Response {
    let Some((_, kind, content)) = ASSETS.into_iter().find(|&(name, ..)| name == wanted) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let lasting = (CACHE_CONTROL, "public, max-age=31536000, immutable");
    ([(CONTENT_TYPE, kind), lasting, (X_CONTENT_TYPE_OPTIONS, "nosniff")], content).into_response()
}
