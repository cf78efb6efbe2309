//! `Unsafe`'s accessors for references, which reach flat fields and elements too, and compare values by content.

use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

use vela_gc::Object;
use vela_gc::layout::ELEMENTS_OFFSET;
use vela_vm::object::Flat;
use vela_vm::object::identity::{are_same, are_same_objects};
use vela_vm::{Handle, Mutator, Throws, throw, vm};

use super::memory::place;
use crate::boundary::{Function, Local, Unused};

fn object(t: &Mutator, handle: Option<Handle>) -> Option<Object> {
    handle.map(|handle| handle.object(t))
}

fn ordering(is_volatile: bool) -> Ordering {
    if is_volatile { SeqCst } else { Relaxed }
}

/// The flat storage that an offset stands for, if it stands for any.
fn flat<'h>(t: &Mutator, base: Option<Handle<'h>>, offset: usize) -> Throws<Option<Flat<'h>>> {
    let Some(base) = base else { return Ok(None) };
    let found = if base.class(t).elements.is_some() {
        let index = offset.wrapping_sub(ELEMENTS_OFFSET as usize) / vm().heap.access().encoding().bytes();
        (index < base.length(t)).then(|| Flat::element(t, base, index))
    } else if offset & 1 != 0 {
        base.class(t).flat_field_at(offset).map(|field| Flat::field(base, field))
    } else {
        return Ok(None);
    };
    match found.flatten() {
        None => throw!(t, IllegalArgumentException, "{} has no reference at offset {offset}", base.class(t)),
        flat => Ok(flat),
    }
}

/// # Safety
/// Here and below, the place is a reference or flat storage.
pub unsafe fn load<'t>(
    t: &'t Mutator,
    base: Option<Handle>,
    offset: usize,
    is_volatile: bool,
) -> Throws<Option<Handle<'t>>> {
    match flat(t, base, offset)? {
        Some(flat) => flat.load(t, is_volatile),
        // SAFETY: passed on to the caller.
        None => {
            Ok(unsafe { vm().heap.access().load(place(t, base, offset), ordering(is_volatile)) }.map(|it| t.handle(it)))
        }
    }
}

pub unsafe fn store(
    t: &Mutator,
    base: Option<Handle>,
    offset: usize,
    value: Option<Handle>,
    is_volatile: bool,
) -> Throws<()> {
    match flat(t, base, offset)? {
        Some(flat) => return flat.store(t, value, is_volatile),
        // SAFETY: passed on to the caller.
        None => unsafe { vm().heap.access().store(place(t, base, offset), object(t, value), ordering(is_volatile)) },
    }
    Ok(())
}

pub unsafe fn compare_exchange<'t>(
    t: &'t Mutator,
    base: Option<Handle>,
    offset: usize,
    expected: Option<Handle>,
    value: Option<Handle>,
) -> Throws<Option<Handle<'t>>> {
    if let Some(flat) = flat(t, base, offset)? {
        return flat.compare_exchange(t, expected, value);
    }
    let mut tried = object(t, expected);
    loop {
        // SAFETY: passed on to the caller.
        let found = unsafe { vm().heap.access().compare_exchange(place(t, base, offset), tried, object(t, value)) };
        if found == tried || !are_same_objects(found, tried) {
            return Ok(found.map(|object| t.handle(object)));
        }
        tried = found;
    }
}

natives! {
    fn get(t, _this: Unused, base: Option<Handle>, offset: usize) -> Local {
        load(t, base, offset, false)?
    }

    fn get_volatile(t, _this: Unused, base: Option<Handle>, offset: usize) -> Local {
        load(t, base, offset, true)?
    }

    fn put(t, _this: Unused, base: Option<Handle>, offset: usize, value: Option<Handle>) {
        store(t, base, offset, value, false)?
    }

    fn put_volatile(t, _this: Unused, base: Option<Handle>, offset: usize, value: Option<Handle>) {
        store(t, base, offset, value, true)?
    }

    fn set_if(t, _this: Unused, base: Option<Handle>, offset: usize, old: Option<Handle>, new: Option<Handle>) -> bool {
        are_same(t, compare_exchange(t, base, offset, old, new)?, old)
    }

    fn exchange_if(t, _this: Unused, base: Option<Handle>, offset: usize, old: Option<Handle>, new: Option<Handle>) -> Local {
        compare_exchange(t, base, offset, old, new)?
    }
}

pub fn find(name: &str) -> Option<Function> {
    Some(match name {
        "getReference" => address!(get),
        "getReferenceVolatile" => address!(get_volatile),
        "putReference" => address!(put),
        "putReferenceVolatile" => address!(put_volatile),
        "compareAndSetReference" => address!(set_if),
        "compareAndExchangeReference" => address!(exchange_if),
        _ => return None,
    })
}
