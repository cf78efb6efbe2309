//! `java.lang.management`.

pub mod dump;

#[unsafe(no_mangle)]
extern "C" fn JVM_GetManagement(_version: i32) -> usize {
    0
}
