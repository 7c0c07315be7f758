//! Room on the disk that is held for the moment when it fills up. The attempts that are under way then still get
//! their results recorded, so no restart repeats them.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

const FILE: &str = "reserve";
const SIZE: u64 = 8 << 20;
const BLOCK: u64 = 64 << 10;

pub(super) struct Reserve {
    file: File,
    is_whole: bool,
}

impl Reserve {
    pub fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: File::options().append(true).create(true).open(folder.join(FILE))?, is_whole: false })
    }

    pub fn release(&mut self) {
        self.is_whole = false;
        if let Err(error) = self.file.set_len(0) {
            tracing::warn!(%error, "cannot free the reserved room on the disk");
        }
    }

    /// Takes as much as the disk has, and says whether that is enough.
    pub fn refill(&mut self) -> bool {
        if !self.is_whole {
            let grown =
                self.grow().inspect_err(|error| tracing::error!(%error, "the disk is full, so nothing is sent"));
            self.is_whole = grown.is_ok();
        }
        self.is_whole
    }

    fn grow(&mut self) -> io::Result<()> {
        let mut block = vec![0; BLOCK as usize];
        while self.file.metadata()?.len() < SIZE {
            // Zeros take no room on a file system that compresses.
            fastrand::fill(&mut block);
            self.file.write_all(&block)?;
        }
        Ok(())
    }
}
