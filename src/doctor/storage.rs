//! The database and its disk. Neither is made, upgraded or written to.

use std::sync::Arc;

use super::{Diagnosis, Topic};
use crate::certificates;
use crate::clock::Clock;
use crate::config::{Config, Storage};
use crate::keyring::Keyring;
use crate::secret_key;
use crate::store::Database;
use crate::store::certificates::CertificateState;
use crate::store::domains::Domain;
use crate::store::projects::Project;
use crate::store::routes::StoredRouting;

/// A few of the largest emails, and SQLite's log.
const LEAST_FREE_MB: u64 = 256;
const AMPLE_FREE_MB: u64 = 2048;

/// What the other checks need from the database.
#[derive(Default)]
pub struct Installation {
    pub domains: Option<Vec<Domain>>,
    pub projects: Vec<Project>,
    pub routing: Arc<StoredRouting>,
    pub certificates: Vec<CertificateState>,
    /// `None` before the first start.
    pub keyring: Option<Keyring>,
}

pub async fn database(config: &Config, hostname: &str) -> (Diagnosis, Installation) {
    let (topic, storage) = (Topic("database"), &config.storage);
    let place =
        storage.database_url.as_ref().map_or_else(|| storage.folder().display().to_string(), |_| "PostgreSQL".into());
    match read(config, hostname).await {
        Ok(Some(installation)) if installation.domains.is_none() => {
            let fix = "back it up and start `synapsea serve`, which upgrades it; then run this again";
            (
                topic.warning(format!("the one in {place} is of an older version, and was not looked into"), fix),
                installation,
            )
        }
        Ok(Some(installation)) => (topic.fine(format!("the one in {place} opens with these settings")), installation),
        Ok(None) => {
            let fix = "`synapsea serve` makes it; if a server has run already, give this command the same settings";
            (topic.warning(format!("there is none in {place} yet"), fix), Installation::default())
        }
        Err(error) => {
            let fix = "use the server's SYNAPSEA_DATA_DIR or SYNAPSEA_DATABASE_URL, and its SYNAPSEA_SECRET_KEY";
            (topic.failure(format!("{error:#}"), fix), Installation::default())
        }
    }
}

async fn read(config: &Config, hostname: &str) -> anyhow::Result<Option<Installation>> {
    let storage = &config.storage;
    let Some(database) = Database::open_existing(&storage.location(), Clock::default()).await? else { return Ok(None) };
    let look = async {
        if !database.is_up_to_date().await? {
            return Ok(Some(Installation::default()));
        }
        let (mut keyring, mut routing) = (None, Arc::default());
        // Before the first start, this would make a key and bind the database to it.
        if database.identity().await?.is_some() {
            let unlocked = database.unlock(storage.mode(), &secret_key::load(storage, &database).await?).await?;
            routing = Arc::new(database.routing(&unlocked).await?);
            keyring = Some(unlocked);
        }
        let certificates = certificates::states(&database, config, hostname, None).await?;
        let mut domains = database.domains(None).await?;
        domains.sort_by_key(|domain| domain.id);
        Ok(Some(Installation {
            domains: Some(domains),
            projects: database.projects().await?,
            routing,
            keyring,
            certificates,
        }))
    };
    let installation = look.await;
    database.close().await;
    installation
}

/// With PostgreSQL the data is on a disk that we cannot see.
pub fn disk(storage: &Storage) -> Option<Diagnosis> {
    let topic = Topic("disk");
    let folder = std::path::absolute(storage.folder().0).ok().filter(|_| storage.database_url.is_none())?;
    let nearest = folder.ancestors().find(|folder| folder.exists())?;
    let writable = rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK);
    Some(match writable.and_then(|()| rustix::fs::statvfs(nearest)) {
        Ok(disk) => space(topic, disk.f_bavail.saturating_mul(disk.f_frsize) >> 20, &nearest.display().to_string()),
        Err(error) => topic.failure(
            format!("cannot write to {}: {error}", nearest.display()),
            "run as the user who owns it, or choose another SYNAPSEA_DATA_DIR",
        ),
    })
}

fn space(topic: Topic<'_>, free_mb: u64, folder: &str) -> Diagnosis {
    let seen = format!("{free_mb} MB are free in {folder}");
    let fix = "make room, or keep less with SYNAPSEA_RETENTION and SYNAPSEA_BODY_RETENTION; a full disk takes no mail";
    match free_mb {
        ..LEAST_FREE_MB => topic.failure(seen, fix),
        LEAST_FREE_MB..AMPLE_FREE_MB => topic.warning(seen, fix),
        _ => topic.fine(seen),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Grade;

    #[test]
    fn a_filling_disk_warns_before_it_fails() {
        let grades = [2048, 2047, 256, 255].map(|free_mb| space(Topic("disk"), free_mb, "/").grade);
        assert_eq!(grades, [Grade::Fine, Grade::Warning, Grade::Warning, Grade::Failure]);
    }
}
