//! Modified UTF-8 (JVMS 4.4.7), which maps to UTF-16 unit by unit, lone surrogates included.

/// The UTF-16 units of `bytes`. A malformed byte stands for itself, as JNI callers expect.
pub fn decode(bytes: &[u8]) -> impl Iterator<Item = u16> + Clone + '_ {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        let (unit, length) = next_unit(rest).or_else(|| rest.first().map(|&byte| (byte.into(), 1)))?;
        rest = &rest[length..];
        Some(unit)
    })
}

fn next_unit(bytes: &[u8]) -> Option<(u16, usize)> {
    let low = |byte: u8| u16::from(byte & 0x3f);
    match *bytes {
        [a @ 1..0x80, ..] => Some((a.into(), 1)),
        [a @ 0xc0..0xe0, b @ 0x80..0xc0, ..] => Some((u16::from(a & 0x1f) << 6 | low(b), 2)),
        [a @ 0xe0..0xf0, b @ 0x80..0xc0, c @ 0x80..0xc0, ..] => Some((u16::from(a) << 12 | low(b) << 6 | low(c), 3)),
        _ => None,
    }
}

/// Whether `bytes` are well formed. Class files before version 48 may use `overlong` forms.
pub fn is_valid(mut bytes: &[u8], overlong: bool) -> bool {
    while !bytes.is_empty() {
        match next_unit(bytes) {
            Some((unit, length)) if overlong || length == encoded_length(unit) => bytes = &bytes[length..],
            _ => return false,
        }
    }
    true
}

pub fn encoded_length(unit: u16) -> usize {
    match unit {
        1..0x80 => 1,
        0 | 0x80..0x800 => 2,
        _ => 3,
    }
}

pub fn encode(units: impl IntoIterator<Item = u16>) -> Vec<u8> {
    let units = units.into_iter();
    let mut bytes = Vec::with_capacity(units.size_hint().0);
    let tail = |bits: u16| 0x80 | (bits & 0x3f) as u8;
    for unit in units {
        match encoded_length(unit) {
            1 => bytes.push(unit as u8),
            2 => bytes.extend([0xc0 | (unit >> 6) as u8, tail(unit)]),
            _ => bytes.extend([0xe0 | (unit >> 12) as u8, tail(unit >> 6), tail(unit)]),
        }
    }
    bytes
}

pub fn to_string(bytes: &[u8]) -> String {
    char::decode_utf16(decode(bytes)).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unit_survives_a_round_trip() {
        let bytes = encode(0..=u16::MAX);
        assert!(is_valid(&bytes, false) && !bytes.contains(&0));
        assert!(decode(&bytes).eq(0..=u16::MAX));
    }

    #[test]
    fn overlong_and_cut_forms_are_invalid() {
        assert!(!is_valid(&[0xc1, 0x81], false) && is_valid(&[0xc1, 0x81], true));
        assert!(!is_valid(&[0xe2, 0x82], true) && !is_valid(&[0], true));
    }
}
