//! Files as people save them.

use std::io::Cursor;

use super::*;

/// Each row as `line address`, `line address list` or `line: reason`.
fn rows(file: impl AsRef<[u8]>, column: Option<&str>) -> Result<Vec<String>, ImportError> {
    let show = |Row { line, listing, .. }| match listing {
        Ok(Listing { address, list: Some(list), .. }) => format!("{line} {} {list}", address.key()),
        Ok(Listing { address, .. }) => format!("{line} {}", address.key()),
        Err(reason) => format!("{line}: {reason}"),
    };
    read(Cursor::new(file), column)?.map(|row| row.map(show)).collect()
}

fn error(file: impl AsRef<[u8]>, column: Option<&str>) -> String {
    rows(file, column).unwrap_err().to_string()
}

#[test]
fn every_way_of_saving_gives_the_same_addresses() {
    let table = "Имя;Почта\r\nАнна;anna@a.test\r\nБорис;bob@b.test\r\n";
    let utf_16: Vec<_> = format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [
        &b"anna@a.test\nbob@b.test"[..],
        b"\xef\xbb\xbf ANNA@a.test \r\r'bob@b.test'\r",
        b"Anna <anna@a.test>\nmailto:bob@b.test\n",
        b"Exported for admin@shop.test\n\nWhen\tE-Mail\n1\tanna@a.test\n\t\n2\tbob@b.test\n",
        b"sep=|\nname|email\nAnna|anna@a.test\nBob|bob@b.test\n",
        b"anna@a.test hard bounce\nbob@b.test complaint\n",
        b"FROM,Email,Reason\nx@shop.test,anna@a.test,\"550, no\n550 user\"\nx@shop.test,bob@b.test,\n",
        b"Backup email,Email\nold@a.test,anna@a.test\nold@b.test,bob@b.test\n",
        table.as_bytes(),
        &encoding_rs::WINDOWS_1251.encode(table).0,
        &utf_16,
    ] {
        let rows = rows(file, None).unwrap();
        let addresses: Vec<_> = rows.iter().map(|row| row.split_once(' ').unwrap().1).collect();
        assert_eq!(addresses, ["anna@a.test", "bob@b.test"], "{}", String::from_utf8_lossy(file));
    }
}

#[test]
fn unusable_rows_come_with_their_numbers_in_a_spreadsheet() {
    let file = "Title\r\n\r\nemail,note\r\nanna,\"two\r\nlines\"\r\n\r\n\r\n,x\r\nbob@b.test";
    let expected = [
        "4: \"anna\" has no @; write name@example.com or Name <name@example.com>",
        "7: column 1 is empty",
        "8 bob@b.test",
    ];
    assert_eq!(rows(file, None).unwrap(), expected);
}

#[test]
fn bad_rows_at_the_top_are_not_taken_for_a_header() {
    for (file, lines) in [
        ("Client;Remark\nivan.a.test;x\n;x\nanna@a.test;x\n", &["2:", "3:", "4 "][..]),
        ("Client;Remark\nivan;x\nanna@a.test;x\n", &["2:", "3 "]),
        ("ivan.a.test;x\nanna@a.test;x\n", &["1:", "2 "]),
        ("Our list\nivan.a.test\nanna@a.test\n", &["2:", "3 "]),
    ] {
        assert_eq!(rows(file, None).unwrap().iter().map(|row| &row[..2]).collect::<Vec<_>>(), lines, "{file}");
    }
}

#[test]
fn a_legacy_charset_is_found_wherever_its_first_letter_stands() {
    let file = "user@a.test\n".repeat(30_000) + "бухгалтерия@пример.рф\n";
    let rows = rows(encoding_rs::WINDOWS_1251.encode(&file).0, None).unwrap();
    assert_eq!(rows.last().unwrap(), "30001 бухгалтерия@xn--e1afmkfd.xn--p1ai");
}

fn only_listing(headings: &str, cells: &str) -> Result<Listing, String> {
    let file = format!("email;{headings}\na@a.test;{cells}\n");
    read(Cursor::new(file), None).unwrap().next().unwrap().unwrap().listing.map_err(|skip| skip.to_string())
}

#[test]
fn a_row_keeps_its_cause() {
    for (headings, cells, cause) in [
        ("Type", "HardBounce", Some(Cause::Bounce)),
        ("Reason", "BOUNCE", Some(Cause::Bounce)),
        ("status;reason", "5.1.1;550 5.1.1 No such user", Some(Cause::Bounce)),
        ("code;error", "550;Sorry", Some(Cause::Bounce)),
        ("Статус", "Адрес не существует", Some(Cause::Bounce)),
        ("event;status", "spamreport;active", Some(Cause::Complaint)),
        ("Причина", "Жалоба на спам", Some(Cause::Complaint)),
        ("delivery_status", "ok_unsubscribed", Some(Cause::Unsubscribe)),
        ("SuppressionReason;Origin", "ManualSuppression;Recipient", Some(Cause::Unsubscribe)),
        ("SuppressionReason;Origin", "ManualSuppression;Customer", Some(Cause::Manual)),
        ("Причина", "Не доставлено", None),
        ("Reason", "Asked us to stop after the parcel was delivered", None),
        ("Surname;Postcode", "Bounce;450", None),
    ] {
        assert_eq!(only_listing(headings, cells).unwrap().cause, cause, "{cells}");
    }
    let listing = only_listing("Type;Details", "HardBounce;550 No such user").unwrap();
    assert_eq!(listing.reason.as_deref(), Some("no_such_mailbox"));
    assert_eq!(listing.evidence.as_deref(), Some("HardBounce; 550 No such user"));
}

#[test]
fn a_row_that_is_no_ground_for_listing_is_skipped() {
    for (headings, cells) in [
        ("Status", "Delivered"),
        ("event", "email.opened"),
        ("Статус", "Прочитано"),
        ("reason", "soft-bounce"),
        ("type;bounce_type", "Bounce;Transient"),
        ("Результат", "Ящик переполнен"),
        ("Type", "SpamNotification"),
        ("reason", "451 Try later"),
        ("Type;Details", "HardBounce;552 Mailbox full"),
    ] {
        let reason = only_listing(headings, cells).unwrap_err();
        assert!(reason.contains(&cells.replace(';', "; ")) && reason.contains("no ground"), "{reason}");
    }
    assert!(rows("a@a.test,delivered\n", None).unwrap()[0].contains("no ground"));
}

#[test]
fn a_refusal_by_policy_lists_nobody_and_a_trimmed_export_keeps_its_expiry() {
    for reply in ["550 5.7.1 Message rejected by filter policy", "554 5.7.1 Relay access denied"] {
        assert!(only_listing("reply", reply).is_err(), "{reply}");
    }
    let listing = only_listing("origin;expires_at", "bounce;2031-01-02 03:04:05").unwrap();
    assert_eq!(listing.expires_at.as_deref(), Some("2031-01-02T03:04:05Z"));
}

#[test]
fn a_row_keeps_its_date_unless_that_could_be_two_days() {
    for text in [
        "2023-05-24T13:15:00+03:00",
        "2023-05-24 10:15:00",
        "2023-05-24 10:15:00 +0000 UTC",
        "Wed, 24 May 2023 10:15:00 UTC",
        "1684923300",
        "24.05.2023 10:15",
        "5/24/2023 10:15 AM",
    ] {
        assert_eq!(only_listing("Created", text).unwrap().date, "2023-05-24T10:15:00Z".parse().ok(), "{text}");
    }
    let listing = only_listing("Date", "03/04/2023").unwrap();
    assert_eq!((listing.date, listing.evidence.as_deref()), (None, Some("03/04/2023")));
}

#[test]
fn no_address_is_dropped_in_silence() {
    for (file, row) in [
        ("email,note\na@a.test,\"oops\nb@a.test,x\n", "2: a quote that opens here takes in the rows below; remove it"),
        ("a@a.test\nemail\nb@a.test\n", "1: the address stands above the header"),
        ("a@a.test,b@a.test\nc@a.test\nd@a.test\n", "1: the row holds several addresses; give each its own line"),
        ("a@gmail\nb@a.test\n", "1: \"a@gmail\" has an invalid domain name"),
    ] {
        assert_eq!(rows(file, None).unwrap()[0], row);
    }
    for (start, line) in [("a@a.test - by phone", "1: "), ("a@a.test b@a.test", "1: "), ("who\na @a.test", "2: ")] {
        let rows = rows(format!("{start}\nc@a.test\n"), None).unwrap();
        assert!(rows.len() == 2 && rows[0].starts_with(line), "{rows:?}");
    }
}

#[test]
fn two_likely_columns_are_named_and_the_user_chooses() {
    let file = "Work;Home\nanna@a.test;anna@b.test\n";
    let message = error(file, None);
    assert!(message.contains(r#"column 1 ("Work"), column 2 ("Home"). Pass `column`"#), "{message}");
    for column in [" HOME", "2"] {
        assert_eq!(rows(file, Some(column)).unwrap(), ["2 anna@b.test"]);
    }
    assert!(error(file, Some("3")).starts_with("there is no column \"3\""));
}

#[test]
fn our_export_comes_back_with_its_lists() {
    let header = "email,origin,list,created_at,expires_at,email_id,reason,reply\n";
    let file = format!("{header}'+a@a.test,manual,'-news,,,,,\n''b@a.test,bounce,,,,,,\"550\nb@a.test\"\n");
    assert_eq!(rows(file, None).unwrap(), ["2 +a@a.test -news", "3 'b@a.test"]);
    assert_eq!(rows(header, None).unwrap(), [""; 0]);
    assert_eq!(rows("email,list\n'b@a.test,news\n", None).unwrap(), ["2 'b@a.test news"]);
}

#[test]
fn no_exported_text_starts_a_formula_and_all_of_it_reads_back() {
    let pieces = ["=", "+", "-", "@", "'", "\"", ",", ";", "\t", "\n", " ", "я", "b@b.test"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let reply: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).chain(["."]).collect();
        let cells = ["a@a.test", "bounce", "", "", "", "", "", reply.trim_start()].map(String::from);
        for (separator, other) in [(b',', ';'), (b';', ',')] {
            let rows = crate::spreadsheet::write_rows([cells.clone()].into_iter(), separator).unwrap();
            let file = crate::spreadsheet::header(&EXPORT_HEADINGS, separator) + str::from_utf8(&rows).unwrap();
            let mut cells = file.split([other, '\t', '\n']).map(|cell| cell.trim_start_matches('"'));
            assert!(!cells.any(|cell| cell.starts_with(['=', '+', '-', '@'])), "{file}");
            let row = read(Cursor::new(&file), None).unwrap().next().unwrap().unwrap();
            assert_eq!(row.listing.unwrap().evidence.unwrap(), reply.trim_start(), "{file}");
        }
    }
}

#[test]
fn what_is_no_list_is_refused() {
    assert!(matches!(rows(b"PK\x03\x04\0\0sheet", None), Err(ImportError::NoAddresses)));
    assert!(matches!(rows("\n", None), Err(ImportError::NoAddresses)));
    let endless = format!("a@a.test\n\"{}", "x".repeat(2 << 20));
    assert!(matches!(rows(endless, None), Err(ImportError::RowTooLong { line: 2 })));
}

#[test]
fn rows_stream_far_past_the_sample() {
    let file: String = (1..=20_000).map(|number| format!("user{number}@a.test\r\n")).collect();
    assert_eq!(rows(file, None).unwrap().last().unwrap(), "20000 user20000@a.test");
}

#[test]
fn any_bytes_give_rows_in_order_or_an_error() {
    let pieces: [&[u8]; 14] =
        [b"a@a.test", b"email", b"@", b",", b";", b"|", b" ", b"\"", b"'", b"\n", b"\r", b"\xff\xfe", b"\xd1", b"\0"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let file: Vec<_> =
            (0..random.usize(..40)).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect();
        let column = [None, Some("2"), Some("email")][random.usize(..3)];
        let Ok(rows) = read(Cursor::new(&file), column) else { continue };
        let lines = rows.flatten().map(|row| row.line);
        assert!(lines.is_sorted_by(|a, b| a < b), "{file:?}");
    }
}
