//! Products of `BigInteger`'s magnitudes, which are ints from the most significant down, in words of 64 bits.

use smallvec::{SmallVec, smallvec};

use super::{Arguments, elements};

/// From the least significant up.
type Words = SmallVec<[u64; 64]>;

fn words(a: Arguments, index: usize, ints: usize) -> Option<Words> {
    let magnitude = elements::<u32>(a.object(index)?).get(..ints).filter(|_| ints > 0)?;
    Some(magnitude.rchunks(2).map(|pair| pair.iter().fold(0, |word, &int| word << 32 | u64::from(int))).collect())
}

/// Fills the start of the array at `index`, and gives that as the result.
fn deliver(a: Arguments, index: usize, ints: usize, words: &[u64]) -> Option<u64> {
    let magnitude = elements::<u32>(a.object(index)?).get_mut(..ints)?;
    magnitude.iter_mut().rev().enumerate().for_each(|(at, int)| *int = (words[at / 2] >> (at % 2 * 32)) as u32);
    Some(a.word(index))
}

/// Adds `factor` times `words` to `sum`, and gives the carry.
fn add_multiple(sum: &mut [u64], words: &[u64], factor: u64) -> u64 {
    sum.iter_mut().zip(words).fold(0, |carry, (sum, &word)| {
        let high;
        (*sum, high) = word.carrying_mul_add(factor, *sum, carry);
        high
    })
}

fn product(x: &[u64], y: &[u64]) -> SmallVec<[u64; 128]> {
    let mut product = smallvec![0; x.len() + y.len()];
    for (at, &factor) in x.iter().enumerate() {
        product[at + y.len()] = add_multiple(&mut product[at..], y, factor);
    }
    product
}

/// Each factor is followed by its length.
pub(super) fn multiply(a: Arguments, [x, y]: [usize; 2], into: usize) -> Option<u64> {
    let (x_ints, y_ints) = (a.size(x + 1)?, a.size(y + 1)?);
    deliver(a, into, x_ints + y_ints, &product(&words(a, x, x_ints)?, &words(a, y, y_ints)?))
}

/// The first argument times that at `other`, over the power of two of their size, modulo the next. Then follow the length,
/// the negated inverse of the modulus, and the result.
pub(super) fn montgomery(a: Arguments, other: usize) -> Option<u64> {
    let (ints, inverse) = (a.size(other + 2).filter(|ints| ints % 2 == 0)?, a.word(other + 3));
    let (modulus, mut sum) = (words(a, other + 1, ints)?, product(&words(a, 0, ints)?, &words(a, other, ints)?));
    let mut overflow = false;
    for at in 0..modulus.len() {
        let factor = sum[at].wrapping_mul(inverse);
        let carry = add_multiple(&mut sum[at..], &modulus, factor);
        (sum[at + modulus.len()], overflow) = sum[at + modulus.len()].carrying_add(carry, overflow);
    }
    let result = &mut sum[modulus.len()..];
    while overflow || result.iter().rev().ge(modulus.iter().rev()) {
        let subtract = |borrow, (word, &other): (&mut u64, &u64)| {
            let borrowed;
            (*word, borrowed) = word.borrowing_sub(other, borrow);
            borrowed
        };
        overflow &= !result.iter_mut().zip(&modulus).fold(false, subtract);
    }
    deliver(a, other + 4, ints, result)
}
