//! How someone comes to be a known member: by a password or a one-time link. They have no grant yet.

use std::net::IpAddr;

use synapsea_core::id::MemberId;

use super::password::{self, PlaceInLine};
use crate::error::Error;
use crate::grant::Actor;
use crate::keyring::random_text;
use crate::net::listener::client_of;
use crate::store::members::{Invitation, Joiner, Member};
use crate::store::{self, Database};

const DEVELOPER: &str = "dev@synapsea.test";

#[derive(Debug)]
pub enum SignInError {
    /// Too many passwords are waiting to be checked.
    Busy,
    TooManyGuesses,
    WrongCredentials,
    PasswordLength,
    /// The link has been used, has expired or was revoked.
    LinkGone,
    Other(Error),
}

impl From<Error> for SignInError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<store::Error> for SignInError {
    fn from(error: store::Error) -> Self {
        Self::Other(error.into())
    }
}

pub struct Credentials<'a> {
    /// An address's key.
    pub email: &'a str,
    pub password: &'a str,
    pub peer: IpAddr,
}

/// An unknown address takes as long as a wrong password, and is refused alike.
pub async fn authenticate(database: &Database, credentials: Credentials<'_>) -> Result<Member, SignInError> {
    let Credentials { email, password, peer } = credentials;
    let (client, place) = (client_of(peer).to_string(), PlaceInLine::take().ok_or(SignInError::Busy)?);
    if !database.admit_guess(email, &client).await? {
        return Err(SignInError::TooManyGuesses);
    }
    let member = database.member_named(email).await?;
    let is_right = place.verify(password, member.as_ref().and_then(|member| member.password_hash.clone())).await?;
    let member = member.filter(|_| is_right).ok_or(SignInError::WrongCredentials)?;
    database.forget_guesses(email, &client).await?;
    Ok(member)
}

pub async fn invitation(database: &Database, token: &str) -> Result<Invitation, SignInError> {
    database.invitation(token).await?.ok_or(SignInError::LinkGone)
}

/// Uses the link up. Someone who has an account already joins with its password.
pub async fn join(
    database: &Database,
    invitation: &Invitation,
    credentials: Credentials<'_>,
) -> Result<MemberId, SignInError> {
    let password_hash;
    let joiner = if database.member_named(credentials.email).await?.is_some() {
        Joiner::Known(authenticate(database, credentials).await?.id)
    } else {
        password_hash = hash_of_new(credentials.password).await?;
        Joiner::New { email: credentials.email, password_hash: &password_hash }
    };
    database.first_project().await?;
    database.accept_invitation(invitation, joiner).await?.ok_or(SignInError::LinkGone)
}

/// The owner of a `serve --dev`, who has no password.
pub async fn developer(database: &Database) -> Result<Member, Error> {
    database.first_project().await?;
    database.ensure_owner(DEVELOPER).await?.ok_or(Error::NotFound("member"))
}

/// Ends all the member's sessions.
pub async fn change_password(
    database: &Database,
    member: &Member,
    current: Credentials<'_>,
    new: &str,
) -> Result<(), SignInError> {
    if member.password_hash.is_some() {
        authenticate(database, current).await?;
    }
    Ok(database.set_password(Actor::Member(member.id), member, &hash_of_new(new).await?).await?)
}

/// For the operator. Gives the new password.
pub async fn reset_password(database: &Database, member: &Member) -> Result<String, Error> {
    let new = random_text()[..20].to_owned();
    database.set_password(Actor::Operator, member, &password::hash(&new).await?).await?;
    Ok(new)
}

async fn hash_of_new(chosen: &str) -> Result<String, SignInError> {
    if !password::LENGTH.contains(&chosen.chars().count()) {
        return Err(SignInError::PasswordLength);
    }
    Ok(password::hash(chosen).await?)
}
