//! `synapsea move-to-postgres`. Everything arrives or nothing does, and the data directory is not served again.

use crate::config::Storage;
use crate::keyring::KEY_FILE;
use crate::store::backup;

pub async fn run(storage: Storage) -> anyhow::Result<()> {
    anyhow::ensure!(
        storage.database_url.is_some(),
        "name the empty PostgreSQL database in --database-url (SYNAPSEA_DATABASE_URL)"
    );
    let folder = storage.folder();
    folder.expect_database()?;
    let tables = backup::move_to_postgres(&folder, &storage.location(), &super::progress::bar()?).await?;
    for table in &tables {
        println!("{:>12}  {}", table.rows, table.name);
    }
    let key = match storage.secret_key {
        Some(_) => "the same SYNAPSEA_SECRET_KEY".into(),
        None => format!("SYNAPSEA_SECRET_KEY set to the text of {}", folder.join(KEY_FILE).display()),
    };
    println!("Moved, and the row counts agree. Serve with SYNAPSEA_DATABASE_URL and {key}.");
    Ok(())
}
