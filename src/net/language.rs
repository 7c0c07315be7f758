//! Which of our languages a browser asks for.

use std::str::FromStr;

/// Of the codes that `L` knows, such as `ru`, the one that an `Accept-Language` header likes best (RFC 9110 §12.5.4).
pub fn preferred<L: FromStr>(header: &str) -> Option<L> {
    let weighed = header.split(',').filter_map(|range| {
        let (tag, weight) = range.split_once(';').map_or((range, "q=1"), |(tag, weight)| (tag, weight.trim()));
        let language = tag.trim().split('-').next()?.to_ascii_lowercase().parse().ok()?;
        Some((language, weight.strip_prefix("q=")?.parse::<f32>().ok().filter(|&weight| weight > 0.0)?))
    });
    weighed.min_by(|(_, one), (_, other)| other.total_cmp(one)).map(|(language, _)| language)
}
