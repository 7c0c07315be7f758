//! Compiles SQLite with this project's options.
//!
//! `libsqlite3-sys` has the source, but takes options only from the environment, which `cargo install` leaves to the
//! user. So its copy is never used: this one is linked whole and before it, and leaves no symbol for it to provide.

use std::env;
use std::path::Path;

fn main() {
    let folder = env::var("DEP_SQLITE3_INCLUDE").expect("libsqlite3-sys names the folder of its source");
    let source = Path::new(&folder).join("sqlite3.c");
    println!("cargo::rerun-if-changed={}", source.display());
    cc::Build::new()
        .file(source)
        // Erasure needs the raw pages.
        .define("SQLITE_ENABLE_DBPAGE_VTAB", None)
        // Otherwise each commit also waits until the file system has journalled the log's time of change.
        .define("HAVE_FDATASYNC", "1")
        // These spare a lock for each allocation, and 80 KB for each of a statement's passing tables.
        .define("SQLITE_DEFAULT_MEMSTATUS", "0")
        .define("SQLITE_DEFAULT_PCACHE_INITSZ", "0")
        .define("SQLITE_OMIT_SHARED_CACHE", None)
        // Unoptimised, it would dominate the time of the tests.
        .opt_level(if env::var("PROFILE").is_ok_and(|profile| profile == "release") { 2 } else { 1 })
        .warnings(false)
        .link_lib_modifier("+whole-archive")
        .compile("synapsea_sqlite");
}
