//! Tests that run Java programs on the `vela` executable, with HotSpot as the oracle.

mod arm64;
mod cache;
mod collectors;
mod damage;
mod harness;
mod launcher;
mod loops;
mod native;
mod programs;
mod random;
mod trouble;
mod values;
