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
