//! The dashboard: server-rendered pages over the same operations as the API.
//!
//! Every request passes [`guard`], which checks forms and sets the security headers. A handler that takes a
//! [`ui::Ui`] runs only for a signed-in member of the project in its path.

mod access;
mod assets;
mod edits;
mod guard;
mod language;
mod listing;
mod once;
mod pages;
mod paths;
mod problem;
mod ui;
mod visitor;

pub use self::access::{Entrance, entrance};
pub use self::paths::router;

/// Every page is under this path, and so is every cookie.
pub const ROOT: &str = "/dashboard";
