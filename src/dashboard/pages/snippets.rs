//! Receivers to copy. Each checks the signature over the raw body, in constant time, and refuses an old timestamp.

pub const RECEIVERS: [(&str, &str); 3] = [
    ("Node.js", include_str!("../../../assets/receivers/node.txt")),
    ("Python", include_str!("../../../assets/receivers/python.txt")),
    ("PHP", include_str!("../../../assets/receivers/php.txt")),
];
