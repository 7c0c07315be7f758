//! A copy's way through the routes of its rule.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Itinerary {
    /// Why the latest attempt has passed these routes over.
    pub detours: Vec<Detour>,
    /// That attempt is still going from route to route.
    pub is_under_way: bool,
    /// This route has had the whole message and gave no answer. By another, it might arrive twice.
    pub unanswered_by: Option<String>,
    /// When the copy's lifetime has started anew, after it was held for long.
    pub lifetime_from: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detour {
    pub route: String,
    pub cause: DetourCause,
    /// The reply, or what else went wrong.
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DetourCause {
    /// It was tried for this copy.
    Failed,
    /// The recipient's server has our address on a blocklist.
    Blocked,
    /// It had failed other mail a moment before.
    Resting,
    DailyLimit,
    Paused,
}

impl Itinerary {
    /// Whether the attempt that is under way has left the route for this cause.
    pub fn has_left(&self, route: &str, cause: DetourCause) -> bool {
        self.is_under_way && self.detours.iter().any(|detour| detour.route == route && detour.cause == cause)
    }
}
