//! The dashboard, over plain HTTP and in a real browser.

mod access;
mod aftercare;
mod boundaries;
mod chromium;
mod mail;
mod routes;
mod webhooks;

use parking_lot::Mutex;
use synapsea::dashboard::{Entrance, entrance};

use crate::lab::eventually;
use crate::lab::person::*;

/// Text that breaks a page unless it is escaped.
const MARKUP: &str = r#""><script>alert(1)</script>"#;
