//! The style sheets, the script and the icon, built into the binary. Their URLs change with their content.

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

const ASSETS: [(&str, &str, &str); 3] = [
    ("dashboard.css", "text/css; charset=utf-8", STYLE),
    ("dashboard.js", "text/javascript; charset=utf-8", include_str!("../../assets/dashboard.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

pub fn url(name: &str) -> String {
    static VERSION: LazyLock<u64> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        ASSETS.hash(&mut hasher);
        hasher.finish()
    });
    format!("{}/assets/{name}?v={:x}", super::ROOT, *VERSION)
}

pub async fn serve(Path(wanted): Path<String>) -> Response {
    let Some((_, kind, content)) = ASSETS.into_iter().find(|&(name, ..)| name == wanted) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let lasting = (CACHE_CONTROL, "public, max-age=31536000, immutable");
    ([(CONTENT_TYPE, kind), lasting, (X_CONTENT_TYPE_OPTIONS, "nosniff")], content).into_response()
}
