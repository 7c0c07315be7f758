//! The shape in which an endpoint gets its events.

use serde::{Deserialize, Serialize};

use super::sql::words;

/// Whose names and fields an endpoint's events have.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventFormat {
    #[default]
    Synapsea,
    Resend,
}

words!(EventFormat);

impl EventFormat {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}
