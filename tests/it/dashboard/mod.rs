//! The dashboard, over plain HTTP and in a real browser.

mod access;
mod aftercare;
mod chromium;
mod edits;
mod keyboard;
mod mail;
mod routes;
mod truth;
mod webhooks;

use parking_lot::Mutex;
use synapsea::dashboard::{Entrance, entrance};

use crate::lab::eventually;
use crate::lab::person::*;
