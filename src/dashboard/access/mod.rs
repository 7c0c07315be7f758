//! The ways in: a password, a one-time link, and in development a link that signs in.

pub(super) mod join;
pub(super) mod sign_in;

use axum::response::{IntoResponse, Redirect};
use synapsea_core::address::Address;
use synapsea_core::id::MemberId;

use super::ROOT;
use super::problem::{Problem, Result};
use super::visitor::{SESSION_COOKIE, Visitor, derived};
use crate::accounts::members;
use crate::accounts::sign_in::Credentials;
use crate::error;
use crate::service::Service;
use crate::store::members::SESSION_LASTS;

const DEVELOPER_LINK: &str = "developer's link";

/// The path that the console points people to.
pub enum Entrance {
    /// Works once, and makes the first owner.
    FirstRun(String),
    /// Signs in without a password.
    Developer(String),
    SignIn(String),
}

pub async fn entrance(service: &Service) -> error::Result<Entrance> {
    if service.config.storage.dev {
        return Ok(Entrance::Developer(format!("{ROOT}/dev/{}", derived(service, DEVELOPER_LINK))));
    }
    Ok(match members::invite_first_owner(&service.store.database).await? {
        Some(token) => Entrance::FirstRun(format!("{ROOT}/join/{token}")),
        None => Entrance::SignIn(ROOT.to_owned()),
    })
}

impl Visitor {
    fn email(&self) -> Result<String> {
        Address::parse(self.field("email"))
            .map(|address| address.key())
            .map_err(|_| Problem::invalid("problem-address"))
    }

    /// With the password in the field of this name.
    pub(super) fn credentials<'a>(&'a self, email: &'a str, field: &str) -> Credentials<'a> {
        Credentials { email, password: self.raw_field(field), peer: self.address }
    }

    /// Starts a session under a new token, so that a token known before signing in is worth nothing after it.
    async fn enter(&self, member: MemberId, page: &str) -> Result {
        let token = self.database().start_session(member).await?;
        Ok(([self.set_cookie(SESSION_COOKIE, token, SESSION_LASTS)], Redirect::to(page)).into_response())
    }
}
