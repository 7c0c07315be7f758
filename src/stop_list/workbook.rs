//! A workbook is turned into CSV by a process of its own. A small one can stand for any number of cells, by shared
//! strings and repeated rows, and only so can the memory and the time for them be bounded.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use synapsea_core::import::ImportError;

use super::sheet::{ZIP, write_as_csv};
use crate::error::{Error, Result};

/// The command that runs [`convert_standard_input`].
pub const COMMAND: &str = "workbook-to-csv";
const MAX_MEMORY: u64 = 1536 << 20;
const MAX_PROCESSOR_SECONDS: u64 = 60;
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

const OLD_OFFICE: &[u8] = b"\xd0\xcf\x11\xe0";

pub(super) fn is_one(mut file: &File) -> io::Result<bool> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(4).read_to_end(&mut start)?;
    Ok(start == ZIP || start == OLD_OFFICE)
}

/// Replaces the file's content. `program` is our own.
pub(super) fn convert(program: &Path, file: &File, sheet: Option<&str>) -> Result<()> {
    let _turn = ONE_AT_A_TIME.lock();
    let mut command = Command::new(program);
    command.arg(COMMAND).arg(serde_json::to_string(&sheet).map_err(Error::ours)?).env_clear();
    let output = command.stdin(file.try_clone().map_err(Error::ours)?).output().map_err(Error::ours)?;
    let is_told_to_stop =
        [Signal::TERM, Signal::INT].iter().any(|signal| output.status.signal() == Some(signal.as_raw()));
    match output.status.code() {
        Some(0) if output.stdout.is_empty() => Ok(()),
        Some(0) => Err(Error::Import(serde_json::from_slice(&output.stdout).map_err(Error::ours)?)),
        Some(1) => Err(Error::ours(String::from_utf8_lossy(&output.stderr))),
        None if is_told_to_stop => Err(Error::Unavailable),
        // It has panicked, or reached a limit.
        _ => Err(Error::Import(ImportError::UnreadableWorkbook("it is damaged, or has too many cells".into()))),
    }
}

/// The other process. It gets the sheet's name as JSON, and prints a refusal as JSON.
pub fn convert_standard_input(sheet: &str) -> anyhow::Result<()> {
    for (resource, most) in [(Resource::Data, MAX_MEMORY), (Resource::Cpu, MAX_PROCESSOR_SECONDS), (Resource::Core, 0)]
    {
        let most = Some(getrlimit(resource).maximum.map_or(most, |allowed| allowed.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    match write_as_csv(&file, serde_json::from_str::<Option<String>>(sheet)?.as_deref()) {
        Ok(()) => Ok(()),
        Err(ImportError::Io(error)) => Err(error.into()),
        Err(refusal) => Ok(serde_json::to_writer(io::stdout(), &refusal)?),
    }
}
