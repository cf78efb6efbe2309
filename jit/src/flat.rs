//! How a value lies in place in an array element or a field. The runtime and the optimizer both follow a [`Layout`].
//!
//! `docs/values.md` has the protocol.

use std::cmp::Reverse;

use vela_classfile::BasicType;
use vela_gc::Encoding;

use crate::abi::ClassId;
use crate::ir::Type;

/// What a [`Tag::Keyed`] cell is combined with. As a double it is a signalling NaN, which no arithmetic gives.
pub const KEY: u64 = 0x7ff4_c3a5_9e6d_17b2;

/// A primitive or a reference in a value object: a field, or a cell of a flat field.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Part {
    pub holder: ClassId,
    pub offset: i32,
    pub ty: BasicType,
}

/// A value class that has instances. Two are the same value if their parts are the same.
#[derive(Debug)]
pub struct ValueType {
    pub class: ClassId,
    /// The size of an instance.
    pub bytes: u32,
    pub parts: Box<[Part]>,
}

/// What one access reads or writes of flat storage.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Cell {
    pub offset: u32,
    pub ty: BasicType,
}

/// How the first cell tells null, for which it is zero, from a value.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Tag {
    /// It does not: storing null throws.
    Restricted,
    /// A value sets this bit, which no part has.
    Spare(u64),
    /// A value's 64 bits are combined with [`KEY`]. Where that gives zero, a mark outside the cells is set.
    Keyed,
    /// The cell is the value's one reference, and a private object stands in for it where that is null.
    StandIn,
}

/// What storage must allow for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Races {
    /// A reader sees one whole write.
    Atomic,
    /// A reader may see cells of several writes.
    Loose,
    /// It is written before any other thread can read it, and never again.
    None,
}

#[derive(Debug)]
pub struct Layout {
    /// `None` if the one cell is a plain reference to the value.
    pub value: Option<&'static ValueType>,
    pub cells: Box<[Cell]>,
    /// For each part, its cell and its lowest bit there.
    pub places: Box<[(usize, u32)]>,
    pub tag: Tag,
    /// A multiple of the alignment.
    pub bytes: u32,
    pub alignment: u32,
}

pub fn size_of(ty: BasicType, encoding: Encoding) -> u32 {
    1 << ty.size_shift().unwrap_or(encoding.element_shift())
}

fn integer(bytes: u32) -> BasicType {
    [BasicType::Byte, BasicType::Short, BasicType::Int, BasicType::Long][bytes.ilog2() as usize]
}

impl ValueType {
    /// The type in which each part is computed.
    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.parts.iter().map(|part| Type::of(part.ty))
    }
}

impl Tag {
    /// What a value's first cell is combined with, by exclusive or.
    pub fn key(self) -> u64 {
        match self {
            Tag::Spare(bit) => bit,
            Tag::Keyed => KEY,
            Tag::Restricted | Tag::StandIn => 0,
        }
    }
}

impl Layout {
    /// A reference that may not be null.
    pub fn restricted_reference(encoding: Encoding) -> Layout {
        Layout::of_cells(None, &[BasicType::Reference], Vec::new(), Tag::Restricted, encoding)
    }

    /// A flat layout, or why there can be none.
    pub fn plan(
        value: &'static ValueType,
        races: Races,
        is_nullable: bool,
        encoding: Encoding,
    ) -> Result<Layout, &'static str> {
        let types: Vec<BasicType> = value.parts.iter().map(|part| part.ty).collect();
        let size = |ty| size_of(ty, encoding);
        let (payload, has_references) =
            (types.iter().copied().map(size).sum::<u32>(), types.contains(&BasicType::Reference));
        let if_nullable = |tag| if is_nullable { tag } else { Tag::Restricted };
        let is_written_again = races != Races::None;
        let (cells, places, tag) = if types.is_empty() || is_written_again && !has_references && payload <= 8 {
            let mut order: Vec<usize> = (0..types.len()).collect();
            order.sort_by_key(|&part| Reverse(size(types[part])));
            let (mut places, mut bits) = (vec![(0, 0); types.len()], 0);
            for part in order {
                (places[part].1, bits) = (bits, bits + 8 * size(types[part]));
            }
            let tag = if_nullable(1u64.checked_shl(bits).map_or(Tag::Keyed, Tag::Spare));
            (vec![integer((payload + u32::from(matches!(tag, Tag::Spare(_)))).next_power_of_two())], places, tag)
        } else if is_written_again && types == [BasicType::Reference] {
            (types, vec![(0, 0)], if_nullable(Tag::StandIn))
        } else if races == Races::Atomic {
            return Err(match has_references {
                true => "it is atomic, and a reference cannot be written at once with other fields",
                false => "it is atomic, and its fields take over 8 bytes",
            });
        } else {
            let (mut cells, mut places) = (types.clone(), Vec::from_iter((0..types.len()).map(|part| (part, 0))));
            let wide = types.iter().position(|ty| ty.size_shift() == Some(3)).filter(|_| is_written_again);
            let tag = if_nullable(if wide.is_some() { Tag::Keyed } else { Tag::Spare(1) });
            if let (Tag::Keyed, Some(wide)) = (tag, wide) {
                (cells[wide], cells[0]) = (types[0], BasicType::Long);
                places.swap(0, wide);
            } else if is_nullable {
                // Vector loops need cells of one size, with no gaps.
                let narrowest = types.iter().copied().map(size).min().filter(|_| is_written_again);
                cells.insert(0, integer(narrowest.unwrap_or(1)));
                places.iter_mut().for_each(|place| place.0 += 1);
            }
            (cells, places, tag)
        };
        Ok(Layout::of_cells(Some(value), &cells, places, tag, encoding))
    }

    fn of_cells(
        value: Option<&'static ValueType>,
        types: &[BasicType],
        places: Vec<(usize, u32)>,
        tag: Tag,
        encoding: Encoding,
    ) -> Layout {
        let mut cells: Box<[Cell]> = types.iter().map(|&ty| Cell { offset: 0, ty }).collect();
        let mut by_size: Vec<&mut Cell> = cells.iter_mut().collect();
        by_size.sort_by_key(|cell| Reverse(size_of(cell.ty, encoding)));
        let (alignment, mut end) = (size_of(by_size[0].ty, encoding), 0);
        for cell in by_size {
            (cell.offset, end) = (end, end + size_of(cell.ty, encoding));
        }
        Layout { value, cells, places: places.into(), tag, bytes: end.next_multiple_of(alignment), alignment }
    }

    /// The offsets of the cells that are references.
    pub fn references(&self) -> impl Iterator<Item = u32> {
        self.cells.iter().filter(|cell| cell.ty == BasicType::Reference).map(|cell| cell.offset)
    }

    pub fn has_marks(&self) -> bool {
        self.tag == Tag::Keyed
    }

    /// Each part with its cell and its lowest bit there.
    pub fn parts(&self) -> impl Iterator<Item = (Part, usize, u32)> {
        let parts = self.value.iter().flat_map(|value| &value.parts);
        parts.zip(&self.places).map(|(&part, &(cell, shift))| (part, cell, shift))
    }
}

#[cfg(test)]
mod tests {
    use BasicType::*;

    use super::*;

    fn plan(types: &[BasicType], races: Races, is_nullable: bool) -> Option<(u32, usize, Tag)> {
        let parts = types.iter().map(|&ty| Part { holder: ClassId(0), offset: 0, ty }).collect();
        let value = Box::leak(Box::new(ValueType { class: ClassId(0), bytes: 0, parts }));
        let layout = Layout::plan(value, races, is_nullable, Encoding::Compressed { shift: 0 }).ok()?;
        Some((layout.bytes, layout.cells.len(), layout.tag))
    }

    #[test]
    fn an_atomic_value_is_one_cell_or_not_flat() {
        assert_eq!(plan(&[], Races::Atomic, true), Some((1, 1, Tag::Spare(1))));
        assert_eq!(plan(&[Byte, Short], Races::Atomic, true), Some((4, 1, Tag::Spare(1 << 24))));
        assert_eq!(plan(&[Short, Short], Races::Atomic, false), Some((4, 1, Tag::Restricted)));
        assert_eq!(plan(&[Int, Float], Races::Atomic, true), Some((8, 1, Tag::Keyed)));
        assert_eq!(plan(&[Reference], Races::Atomic, true), Some((4, 1, Tag::StandIn)));
        assert_eq!(plan(&[Long, Byte], Races::Atomic, false), None);
        assert_eq!(plan(&[Reference, Byte], Races::Atomic, true), None);
    }

    #[test]
    fn other_values_have_a_cell_for_each_part() {
        assert_eq!(plan(&[Double, Double], Races::Loose, true), Some((16, 2, Tag::Keyed)));
        assert_eq!(plan(&[Float, Float, Float], Races::Loose, true), Some((16, 4, Tag::Spare(1))));
        assert_eq!(plan(&[Float, Float, Float], Races::Loose, false), Some((12, 3, Tag::Restricted)));
        assert_eq!(plan(&[Reference, Long], Races::None, true), Some((16, 3, Tag::Spare(1))));
    }
}
