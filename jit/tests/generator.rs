//! The stubs and the interpreter can be generated for every machine and heap.

use vela_gc::barrier::BarrierSet;
use vela_gc::{Barriers, Encoding};
use vela_jit::abi::{ClassId, ThreadState};
use vela_jit::stubs::{Environment, Generator};
use vela_jit::target::Target;

extern "C" fn nothing(_: *const ThreadState, _: u64, _: u64, _: u64) -> u64 {
    0
}

#[test]
fn the_interpreter_is_small_and_holds_its_return_points() {
    for target in [Target::AVX2, Target::NEON, Target::sve(32)] {
        for encoding in [Encoding::Compressed { shift: 0 }, Encoding::Compressed { shift: 3 }, Encoding::Wide] {
            let environment = Environment {
                target,
                barriers: Barriers { encoding, set: BarrierSet::cards(0) },
                primitive_arrays: [ClassId(0x2000_0000); 8],
                fenced_transitions: false,
                runtime: |_| nothing,
            };
            let mut next = 0x3000_0000;
            let generator = Generator::new(environment, |code| {
                next += 1 << 20;
                assert!(code.size() < 40 << 10);
                next
            });
            assert!(generator.interpreter.code.contains(&generator.interpreter.return_point(None)));
        }
    }
}
