//! What processes have used, from `/proc`.

use std::fs;
use std::path::Path;

use crate::lab::process::Server;

/// A line of the process's `status`.
pub fn megabytes(server: &Server, name: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(name)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() / 1024
}

pub fn processor_seconds(server: &Server) -> f64 {
    name_and_seconds(Path::new(&format!("/proc/{}", server.process.id()))).unwrap().1
}

/// Of every PostgreSQL process on the machine.
pub fn postgres_seconds() -> f64 {
    let processes = fs::read_dir("/proc").unwrap().filter_map(|entry| name_and_seconds(&entry.ok()?.path()));
    processes.filter(|(name, _)| name == "postgres").map(|(_, seconds)| seconds).sum()
}

/// With the time of the children that have ended.
fn name_and_seconds(process: &Path) -> Option<(String, f64)> {
    let stat = fs::read_to_string(process.join("stat")).ok()?;
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    let ticks: f64 = fields.split_whitespace().skip(11).take(4).map(|ticks| ticks.parse::<f64>().unwrap()).sum();
    Some((name.to_owned(), ticks / 100.0))
}

/// The time of all processors so far.
pub struct Ticks {
    idle: f64,
    /// What the hypervisor gave to other machines.
    stolen: f64,
    all: f64,
}

impl Ticks {
    pub const NONE: Self = Self { idle: 0.0, stolen: 0.0, all: 0.0 };

    pub fn now() -> Self {
        let stat = fs::read_to_string("/proc/stat").unwrap();
        let columns: Vec<f64> = stat.split_whitespace().skip(1).take(8).map(|count| count.parse().unwrap()).collect();
        Self { idle: columns[3] + columns[4], stolen: columns[7], all: columns.iter().sum() }
    }

    /// In percent, with the waits for the disk.
    pub fn idle_since(&self) -> f64 {
        let now = Self::now();
        100.0 * (now.idle - self.idle) / (now.all - self.all).max(1.0)
    }

    pub fn stolen_since(&self) -> f64 {
        let now = Self::now();
        100.0 * (now.stolen - self.stolen) / (now.all - self.all).max(1.0)
    }
}
