//! Calls from Java to C. `MethodHandle.linkToNative` is an ordinary native method, of any signature, whose last
//! argument is the `NativeEntryPoint`; that holds the address of a [`Downcall`].

use std::sync::OnceLock;

use smallvec::SmallVec;
use vela_classfile::BasicType;
use vela_gc::Object;
use vela_vm::{Handle, Thread};

use super::Place;
use super::machine::{self, Registers};
use crate::boundary::{Env, Unused, local};
use crate::variadic::VaList;

pub struct Downcall {
    arguments: Vec<Place>,
    results: Vec<Place>,
    stack_words: usize,
}

natives! {
    pub fn make(t, _class: Unused, _type: Unused, _abi: Unused, arguments: Handle, results: Handle) -> *mut Downcall {
        let arguments = Place::all(t, arguments);
        let ends = arguments.iter().map(|&place| if let Place::Stack(offset) = place { offset / 8 + 1 } else { 0 });
        let stack_words = ends.max().unwrap_or(0).next_multiple_of(2);
        Box::into_raw(Box::new(Downcall { arguments, results: Place::all(t, results), stack_words }))
    }

    pub fn free(_t, _class: Unused, downcall: *mut Downcall) -> bool {
        drop(Box::from_raw(downcall));
        true
    }
}

#[unsafe(naked)]
pub unsafe extern "C" fn for_integer() {
    forward_variadic!(2, call)
}

#[unsafe(naked)]
pub unsafe extern "C" fn for_float() {
    forward_variadic!(2, call_for_float)
}

unsafe extern "C" fn call_for_float(env: Env, class: Unused, list: &mut VaList) -> f64 {
    // SAFETY: passed on to the caller.
    f64::from_bits(unsafe { call(env, class, list) })
}

/// Reads the Java arguments, and pins the heap objects among them. Those are replaced by their addresses.
unsafe fn gather<'a>(
    thread: &Thread,
    list: &mut VaList,
    words: &mut SmallVec<[u64; 16]>,
    pinned: &mut Vec<Object>,
) -> &'a Downcall {
    static STUB: OnceLock<u32> = OnceLock::new();
    // SAFETY: the list matches the signature of the native method being called, and references are local ones.
    thread.enter(|t| unsafe {
        let signature = t.frames().next().expect("the linker's frame").method().signature();
        for &of in &signature.arguments[..signature.arguments.len() - 1] {
            let mut word = list.next(matches!(of, BasicType::Float | BasicType::Double));
            if let Some(base) = (of == BasicType::Reference).then(|| local(t, word as usize)).flatten() {
                t.pin(base.object(t));
                pinned.push(base.object(t));
                word = base.object(t).address() as u64;
            }
            words.push(word);
        }
        let entry = local(t, list.next(false) as usize).expect("an entry point");
        &*(entry.get::<usize>(t, *STUB.get_or_init(|| entry.class(t).offset_of("downcallStubAddress")))
            as *const Downcall)
    })
}

unsafe extern "C" fn call(env: Env, _class: Unused, list: &mut VaList) -> u64 {
    let (mut words, mut pinned, mut registers) = (SmallVec::new(), Vec::new(), Registers::default());
    // SAFETY: the wrapper passes its thread. The library has checked the addresses, and the function is the user's word.
    unsafe {
        let thread = Thread::from_env(env);
        let downcall = gather(thread, list, &mut words, &mut pinned);
        let mut stack = SmallVec::<[u64; 8]>::from_elem(0, downcall.stack_words);
        let (mut target, mut buffer, mut state) = (0, 0, 0);
        for (index, &place) in downcall.arguments.iter().enumerate() {
            let has_offset = downcall.arguments.get(index + 1) == Some(&Place::Offset);
            let word = words[index].wrapping_add(if has_offset { words[index + 1] } else { 0 });
            match place {
                Place::Integer(_) | Place::Float(_) => *place.register(&mut registers) = word,
                Place::Stack(offset) => {
                    // A small structure may come in pieces, in rising order.
                    let (slot, shift) = (&mut stack[offset / 8], 8 * (offset % 8));
                    *slot = *slot & !(u64::MAX << shift) | word << shift;
                }
                Place::Target => target = word,
                Place::ResultBuffer => buffer = word,
                Place::CallState => state = word,
                Place::Offset => {}
            }
        }
        machine::call(&mut registers, target as usize, stack.as_ptr(), 8 * stack.len());
        if state != 0 {
            (state as *mut i32).write_unaligned(*libc::__errno_location());
        }
        if !pinned.is_empty() {
            thread.enter(|t| pinned.into_iter().for_each(|object| t.unpin(object)));
        }
        if buffer != 0 {
            Place::in_buffer(&downcall.results, buffer as usize)
                .for_each(|(place, at)| at.write(*place.register(&mut registers)));
        }
        downcall.results.first().map_or(0, |place| *place.register(&mut registers))
    }
}
