//! The whole groups of `java.util.Base64`. Both routines take the source, its start and end, the target and its start,
//! and whether the alphabet is that of URLs.

use base64_simd::{AsOut, Base64, STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::{Arguments, elements};

const GROUPS_AT_ONCE: usize = 256;

fn operands<'a>(a: Arguments) -> Option<(Base64, &'a [u8], &'a mut [u8])> {
    (a.word(1) != a.word(4)).then_some(())?;
    let alphabet = if a.word(6) as u8 == 0 { STANDARD_NO_PAD } else { URL_SAFE_NO_PAD };
    let source = a.range(1, a.size(3)?.checked_sub(a.size(2)?)?)?;
    Some((alphabet, source, elements(a.object(4)?).get_mut(a.size(5)?..)?))
}

pub(super) fn encode(a: Arguments) -> Option<u64> {
    let (alphabet, source, target) = operands(a).filter(|operands| operands.1.len() % 3 == 0)?;
    _ = alphabet.encode(source, target.get_mut(..source.len() / 3 * 4)?.as_out());
    Some(0)
}

/// Gives the bytes that it wrote, which may be those of any number of groups before a line's end or the padding.
pub(super) fn decode(a: Arguments) -> Option<u64> {
    let ((alphabet, source, target), mut written) = (operands(a)?, 0);
    // A failure leaves bytes behind, which the target must not get.
    let mut buffer = [const { std::mem::MaybeUninit::uninit() }; 3 * GROUPS_AT_ONCE];
    for piece in source.chunks(4 * GROUPS_AT_ONCE) {
        let length = memchr::memchr3(b'\r', b'\n', b'=', piece).unwrap_or(piece.len()) & !3;
        let Ok(bytes) = alphabet.decode(&piece[..length], buffer[..].as_out()) else { break };
        let Some(room) = target.get_mut(written..written + bytes.len()) else { break };
        room.copy_from_slice(bytes);
        written += bytes.len();
        if length < piece.len() {
            break;
        }
    }
    (written > 0).then_some(written as u64)
}
