//! AES in its bulk modes, and the hash of GCM.

use aes::cipher::consts::U16;
use aes::cipher::{BlockDecrypt, BlockEncrypt, KeyInit};
use aes::{Aes128, Aes192, Aes256, Block};
use ghash::GHash;
use ghash::universal_hash::UniversalHash;
use vela_gc::Object;

use super::{Arguments, Member, class_of, elements};

const BLOCK: usize = 16;
/// Blocks that do not depend on each other go through the cipher so many at a time.
const BATCH: usize = 16;

trait Aes: KeyInit + BlockEncrypt<BlockSize = U16> + BlockDecrypt {}

impl<T: KeyInit + BlockEncrypt<BlockSize = U16> + BlockDecrypt> Aes for T {}

/// Runs `$work` with the cipher of the mode that is the receiver, if that is AES.
macro_rules! with_aes {
    ($a:ident, $work:path $(, $argument:expr)*) => {{
        let key = &*key_of($a.object(0)?)?;
        match key.len() {
            16 => $work(&Aes128::new(key.into()) $(, $argument)*),
            24 => $work(&Aes192::new(key.into()) $(, $argument)*),
            32 => $work(&Aes256::new(key.into()) $(, $argument)*),
            _ => return None,
        }
    }};
}

fn key_of<'a>(mode: Object) -> Option<&'a mut [u8]> {
    static CIPHER: Member = Member::new("embeddedCipher");
    static KEY: Member = Member::new("lastKey");
    let cipher = CIPHER.object(mode).filter(|&cipher| class_of(cipher).name == "com/sun/crypto/provider/AESCrypt")?;
    Some(elements(KEY.object(cipher)?))
}

fn block_in<'a>(member: &Member, holder: Object) -> Option<&'a mut [u8; BLOCK]> {
    elements(member.object(holder)?).try_into().ok()
}

/// The output of `(input, offset, length, output, offset)`, with the input copied to it. Output that starts later within
/// the input would overwrite what the method has yet to read, so that is left to the method.
fn in_place<'a>(a: Arguments) -> Option<&'a mut [u8]> {
    let length = a.size(3)?;
    let (from, to) = (a.range::<u8>(1, length)?.as_ptr_range(), a.range::<u8>(4, length)?);
    (to.as_ptr() <= from.start || to.as_ptr() >= from.end).then(|| {
        // SAFETY: both ranges are checked, and may overlap.
        unsafe { to.as_mut_ptr().copy_from(from.start, length) };
        to
    })
}

fn xor(bytes: &mut [u8], with: &[u8]) {
    bytes.iter_mut().zip(with).for_each(|(byte, other)| *byte ^= other);
}

/// `CounterMode.implCrypt`.
pub(super) fn count(a: Arguments) -> Option<u64> {
    static MEMBERS: [Member; 3] = [Member::new("counter"), Member::new("encryptedCounter"), Member::new("used")];
    fn run(
        aes: &impl Aes,
        a: Arguments,
        counter: &mut [u8; BLOCK],
        stream: &mut [u8; BLOCK],
        used: &mut u32,
    ) -> Option<()> {
        let (left, bytes) = (stream.get(*used as usize..)?, in_place(a)?);
        let (head, rest) = bytes.split_at_mut(left.len().min(bytes.len()));
        xor(head, left);
        *used += head.len() as u32;
        for bytes in rest.chunks_mut(BATCH * BLOCK) {
            let mut blocks = [Block::default(); BATCH];
            let (blocks, first) = (&mut blocks[..bytes.len().div_ceil(BLOCK)], u128::from_be_bytes(*counter));
            blocks.iter_mut().zip(0..).for_each(|(block, step)| *block = first.wrapping_add(step).to_be_bytes().into());
            aes.encrypt_blocks(blocks);
            bytes.chunks_mut(BLOCK).zip(&*blocks).for_each(|(bytes, block)| xor(bytes, block));
            (*counter, *stream) =
                (first.wrapping_add(blocks.len() as u128).to_be_bytes(), blocks[blocks.len() - 1].into());
            *used = ((bytes.len() - 1) % BLOCK + 1) as u32;
        }
        Some(())
    }
    let (mode, [counter, stream, used]) = (a.object(0)?, &MEMBERS);
    // SAFETY: the field is an int.
    let (counter, stream, used) =
        (block_in(counter, mode)?, block_in(stream, mode)?, unsafe { &mut *(used.address(mode)? as *mut u32) });
    with_aes!(a, run, a, counter, stream, used).map(|()| a.word(3))
}

/// `CipherBlockChaining.implEncrypt` and `implDecrypt`.
pub(super) fn chain<const ENCRYPTS: bool>(a: Arguments) -> Option<u64> {
    static PREVIOUS: Member = Member::new("r");
    fn run(aes: &impl Aes, a: Arguments, encrypts: bool, previous: &mut [u8; BLOCK]) -> Option<()> {
        let (blocks, _) =
            a.size(3).filter(|length| length % BLOCK == 0).and_then(|_| in_place(a))?.as_chunks_mut::<BLOCK>();
        for blocks in blocks.chunks_mut(BATCH) {
            let mut plain = [Block::default(); BATCH];
            if !encrypts {
                plain.iter_mut().zip(&*blocks).for_each(|(plain, &block)| *plain = block.into());
                aes.decrypt_blocks(&mut plain[..blocks.len()]);
            }
            for (block, plain) in blocks.iter_mut().zip(plain) {
                if encrypts {
                    xor(previous, block);
                    aes.encrypt_block(previous.into());
                    *block = *previous;
                } else {
                    std::mem::swap(block, previous);
                    xor(block, &plain);
                }
            }
        }
        Some(())
    }
    let previous = block_in(&PREVIOUS, a.object(0)?)?;
    with_aes!(a, run, a, ENCRYPTS, previous).map(|()| a.word(3))
}

/// `GHASH.processBlocks`.
pub(super) fn ghash(a: Arguments) -> Option<u64> {
    let wide = |index| {
        elements::<u64>(a.object(index)?)
            .first_chunk()
            .map(|&[high, low]| (u128::from(high) << 64 | u128::from(low)).to_be_bytes())
    };
    let (first, rest) = a.range::<u8>(0, a.size(2)? * BLOCK)?.split_first_chunk::<BLOCK>()?;
    let (mut hash, mut start) = (GHash::new(&wide(4)?.into()), wide(3)?);
    xor(&mut start, first);
    hash.update(&[start.into()]);
    hash.update_padded(rest);
    let state = u128::from_be_bytes(hash.finalize().into());
    elements(a.object(3)?)[..2].copy_from_slice(&[(state >> 64) as u64, state as u64]);
    Some(0)
}
