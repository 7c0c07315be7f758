//! A file on its way in. It waits on disk, without a name, so it leaves nothing behind however the import ends.

use std::fs::File;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::{Error, Result};
use crate::message::Invalid;
use crate::service::Service;
use crate::store::Location;

const MAX_UPLOAD: usize = 256 * 1024 * 1024;
/// Bounds the disk that the uploads of this process take.
static PLACES: Semaphore = Semaphore::const_new(4);
const WAIT_FOR_A_PLACE: Duration = Duration::from_secs(20);

pub struct Upload {
    pub(super) file: File,
    _place: SemaphorePermit<'static>,
}

impl Upload {
    pub async fn receive(service: &Service, body: Body) -> Result<Self> {
        if body.size_hint().lower() > MAX_UPLOAD as u64 {
            return Err(Self::too_large());
        }
        let Ok(Ok(place)) = tokio::time::timeout(WAIT_FOR_A_PLACE, PLACES.acquire()).await else {
            return Err(Error::Conflict("too many imports are under way; try again when one has ended".into()));
        };
        // The system's temporary folder is often memory.
        let file = match service.config.storage.location() {
            Location::Folder(folder) => tempfile::tempfile_in(&*folder),
            Location::Postgres { .. } => tempfile::tempfile(),
        };
        let (mut file, mut chunks, mut size) =
            (tokio::fs::File::from_std(file.map_err(Error::ours)?), body.into_data_stream(), 0);
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| Error::invalid("file", format!("did not arrive whole: {error}")))?;
            size += chunk.len();
            if size > MAX_UPLOAD {
                return Err(Self::too_large());
            }
            file.write_all(&chunk).await.map_err(Error::ours)?;
        }
        file.flush().await.map_err(Error::ours)?;
        Ok(Self { file: file.into_std().await, _place: place })
    }

    fn too_large() -> Error {
        let problem = format!("is larger than {} MB; import it in parts", MAX_UPLOAD >> 20);
        Invalid { too_large: true, ..Invalid::new("file", problem) }.into()
    }
}
