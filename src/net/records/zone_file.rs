//! Records in the master file format (RFC 1035 §5), which most DNS hosts import.

use super::{CheckedRecord, Purpose, Record, Status};

/// One that might replace a policy of the domain's own is commented out.
pub fn zone_file(records: &[CheckedRecord]) -> String {
    let mut file = String::new();
    for CheckedRecord { record, status, found, .. } in records {
        let is_a_policy = matches!(record.purpose, Purpose::Spf | Purpose::Dmarc);
        if is_a_policy && *status != Status::Missing && found.iter().any(|text| *text != record.value) {
            file.push_str("; This name has such a record already, and may have only one.\n; ");
        } else if *status == Status::Unknown && (record.purpose == Purpose::Dmarc || (is_a_policy && !record.required))
        {
            file.push_str("; Not checked yet. Add it only if this name has no such record.\n; ");
        }
        file.push_str(&format!("{}. 3600 IN {} {}\n", record.name, record.kind, data_of(record)));
    }
    file
}

fn data_of(record: &Record) -> String {
    match record.priority {
        Some(priority) => format!("{priority} {}.", record.value),
        None if record.kind == "CNAME" => format!("{}.", record.value),
        None => {
            let strings = record.value.as_bytes().chunks(255).map(|part| format!("\"{}\"", part.escape_ascii()));
            strings.collect::<Vec<_>>().join(" ")
        }
    }
}
