//! Argon2id, one hash at a time and off the async threads, so that a flood of sign-ins cannot starve the mail.

use std::ops::RangeInclusive;

use argon2::{Argon2, Params, PasswordHasher, PasswordVerifier};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::{Error, Result};
use crate::keyring::random;

/// In characters.
pub(super) const LENGTH: RangeInclusive<usize> = 10..=256;
/// OWASP's setting for one pass.
const MEMORY_KIB: u32 = 46 * 1024;

static WORKING: Semaphore = Semaphore::const_new(1);
static WAITING: Semaphore = Semaphore::const_new(64);

/// A place in the short line of passwords to check.
pub(super) struct PlaceInLine {
    _place: SemaphorePermit<'static>,
}

impl PlaceInLine {
    pub fn take() -> Option<Self> {
        WAITING.try_acquire().ok().map(|place| Self { _place: place })
    }

    /// With no hash to compare, this does the same work and says no.
    pub async fn verify(self, guess: &str, stored: Option<String>) -> Result<bool> {
        let Some(stored) = stored else { return hash(guess).await.map(|_| false) };
        let guess = guess.to_owned();
        in_turn(move || Argon2::default().verify_password(guess.as_bytes(), stored.as_str()).is_ok()).await
    }
}

pub(super) async fn hash(password: &str) -> Result<String> {
    let (password, hasher) =
        (password.to_owned(), Argon2::from(Params::new(MEMORY_KIB, 1, 1, None).map_err(Error::ours)?));
    let hashed = in_turn(move || hasher.hash_password_with_salt(password.as_bytes(), &random::<16>())).await?;
    Ok(hashed.map_err(Error::ours)?.to_string())
}

async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    // The permit goes with the work, which goes on even if the client hangs up.
    let permit = WORKING.acquire().await.map_err(Error::ours)?;
    Ok(tokio::task::spawn_blocking(move || (work(), permit).0).await?)
}
