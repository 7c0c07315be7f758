//! Stored numbers, for writing into a statement. A partial index serves only a condition that is spelled out.

use synapsea_core::id::ProjectId;

use crate::fair::Class;

pub const PENDING: u8 = 0;
pub const DELIVERED: u8 = 1;
pub const FAILED: u8 = 2;

pub const URGENT: u8 = Class::Urgent as u8;
pub const BULK: u8 = Class::Bulk as u8;

/// Where what belongs to no project is kept: admin keys, endpoints for all projects, routes and test events.
pub const NO_PROJECT: ProjectId = ProjectId(0);
