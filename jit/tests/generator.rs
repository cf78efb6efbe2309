//! The stubs and the interpreter can be generated for every machine and heap.

use vela_gc::barrier::BarrierSet;
use vela_gc::{Barriers, Encoding};
use vela_jit::abi::{ClassId, ThreadState};
use vela_jit::stubs::{Environment, Generator};
use vela_jit::target::Target;

extern "C" fn nothing(_: *const ThreadState, _: u64, _: u64, _: u64) -> u64 {
    0
}

fn environment(target: Target, encoding: Encoding) -> Environment {
    Environment {
        target,
        barriers: Barriers { encoding, set: BarrierSet::cards(0) },
        primitive_arrays: [ClassId(0x2000_0000); 8],
        fenced_transitions: false,
        runtime: |_| nothing,
    }
}

#[test]
fn the_interpreter_can_order_accesses_of_every_size_on_aarch64() {
    let mut listing = String::new();
    // The interpreter comes last.
    Generator::new(environment(Target::NEON, Encoding::Compressed { shift: 3 }), |code| {
        listing = code.listing(Target::NEON.cpu);
        0x3000_0000
    });
    for wanted in ["stlrb w", "stlrh w", "stlr w", "stlr x", "ldarb w", "ldarh w", "ldar w", "ldar x", "dmb ishst"] {
        assert!(listing.contains(wanted), "no {wanted}");
    }
}

#[test]
fn the_interpreter_is_small_and_holds_its_return_points() {
    for target in [Target::AVX2, Target::NEON, Target::sve(32)] {
        for encoding in [Encoding::Compressed { shift: 0 }, Encoding::Compressed { shift: 3 }, Encoding::Wide] {
            let mut next = 0x3000_0000;
            let generator = Generator::new(environment(target, encoding), |code| {
                next += 1 << 20;
                assert!(code.size() < 40 << 10);
                next
            });
            assert!(generator.interpreter.code.contains(&generator.interpreter.return_point(None)));
        }
    }
}
