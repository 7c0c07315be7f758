//! The ways in: a password, a one-time link, and in development a link that signs in.

pub(super) mod join;
pub mod password;
pub(super) mod sign_in;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use synapsea_core::address::Address;
use synapsea_core::id::MemberId;

use super::ROOT;
use super::problem::{Problem, Result};
use super::visitor::{SESSION_COOKIE, Visitor, derived};
use crate::net::listener::client_of;
use crate::service::Service;
use crate::store;
use crate::store::members::{Member, Role, SESSION_LASTS};

const DEVELOPER_LINK: &str = "developer's link";

/// The path that the console points people to.
pub enum Entrance {
    /// Works once, and makes the first owner.
    FirstRun(String),
    /// Signs in without a password.
    Developer(String),
    SignIn(String),
}

pub async fn entrance(service: &Service) -> store::Result<Entrance> {
    let database = &service.store.database;
    Ok(if service.config.storage.dev {
        Entrance::Developer(format!("{ROOT}/dev/{}", derived(service, DEVELOPER_LINK)))
    } else if database.has_members().await? {
        Entrance::SignIn(ROOT.to_owned())
    } else {
        Entrance::FirstRun(format!("{ROOT}/join/{}", database.invite(Role::Owner, None).await?))
    })
}

impl Visitor {
    fn email(&self) -> Result<String> {
        Address::parse(self.field("email"))
            .map(|address| address.key())
            .map_err(|_| Problem::invalid("problem-address"))
    }

    /// The member who has this address and this password. An unknown address takes as long, and is refused alike.
    pub(super) async fn authenticate(&self, email: &str, guess: &str) -> Result<Member> {
        let client = client_of(self.address).to_string();
        let turn = password::Turn::take().ok_or(Problem::new(StatusCode::TOO_MANY_REQUESTS, "problem-busy"))?;
        if !self.database().admit_guess(email, &client).await? {
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "problem-throttled"));
        }
        let member = self.database().member_named(email).await?;
        let is_right = turn.verify(guess, member.as_ref().and_then(|member| member.password_hash.clone())).await?;
        let member = member.filter(|_| is_right).ok_or(Problem::invalid("problem-credentials"))?;
        self.database().forget_guesses(email, &client).await?;
        Ok(member)
    }

    /// The hash of the new password in the field `password`.
    pub(super) async fn new_password(&self) -> Result<String> {
        let chosen = self.raw_field("password");
        if !password::LENGTH.contains(&chosen.chars().count()) {
            return Err(Problem::invalid("problem-password-length"));
        }
        Ok(password::hash(chosen).await?)
    }

    /// Starts a session under a new token, so that a token known before signing in is worth nothing after it.
    async fn enter(&self, member: MemberId, page: &str) -> Result {
        let token = self.database().start_session(member).await?;
        Ok(([self.set_cookie(SESSION_COOKIE, token, SESSION_LASTS)], Redirect::to(page)).into_response())
    }
}
