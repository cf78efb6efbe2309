//! Bounds-checked reading of big-endian data.

/// Why bytes are not a class file: the message of a `ClassFormatError`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FormatError(pub String);

pub(crate) type Parsed<T> = Result<T, FormatError>;

macro_rules! malformed {
    ($($message:tt)*) => { return Err($crate::FormatError(format!($($message)*)).into()) };
}
pub(crate) use malformed;

/// The bytes still to be read.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Parsed<&'a [u8]> {
        let Some((head, rest)) = self.0.split_at_checked(count) else { return Err(truncated()) };
        self.0 = rest;
        Ok(head)
    }

    #[inline]
    pub fn u8(&mut self) -> Parsed<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub fn u16(&mut self) -> Parsed<u16> {
        Ok(u16_at(self.take(2)?, 0))
    }

    #[inline]
    pub fn u32(&mut self) -> Parsed<u32> {
        Ok(u32_at(self.take(4)?, 0))
    }

    /// A 16-bit count, then that many records of `size` bytes.
    pub fn table(&mut self, size: usize) -> Parsed<&'a [u8]> {
        let count = self.u16()?;
        self.take(usize::from(count) * size)
    }
}

#[cold]
fn truncated() -> FormatError {
    FormatError("Truncated class file".into())
}

#[inline]
pub(crate) fn u16_at(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([bytes[at], bytes[at + 1]])
}

#[inline]
pub(crate) fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

/// Splits a table into records of `N` 16-bit fields.
pub(crate) fn records<const N: usize>(table: &[u8]) -> impl ExactSizeIterator<Item = [u16; N]> + Clone + '_ {
    table.chunks_exact(2 * N).map(|record| std::array::from_fn(|field| u16_at(record, 2 * field)))
}
