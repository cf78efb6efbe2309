//! The choices that a heap is made with, and their defaults.

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::barrier::Barrier;

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Collector {
    /// Allocates until the heap is full, and never collects.
    Epsilon,
    /// Generational and stop-the-world, with card marking.
    #[default]
    Parallel,
    /// Generational, with concurrent marking, and old regions evacuated a few in each pause.
    G1,
    /// Marks and moves objects while the program runs.
    Z,
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub collector: Collector,
    /// By default a quarter of [`available_memory`], and no less than `initial_bytes`.
    pub max_bytes: Option<usize>,
    /// How much the heap may hold before the first full collection.
    pub initial_bytes: Option<usize>,
    /// A fixed size for the young generation, which otherwise adapts.
    pub young_bytes: Option<usize>,
    /// 64-bit references even if the heap is small enough for compressed ones.
    pub wide_references: bool,
    /// Threads that collect; by default one for each processor, up to eight.
    pub workers: Option<usize>,
    /// Threads that collect while the program runs; by default one for each four processors.
    pub concurrent_workers: Option<usize>,
    /// How long G1 tries to keep its pauses within.
    pub pause_goal: Option<Duration>,
    /// A barrier to leave out, to show that verification notices.
    pub omitted_barrier: Option<Barrier>,
    /// If not 0, collect at every such allocation, and verify.
    pub stress_interval: u64,
    /// Check the heap around each collection, and poison the memory that it vacates.
    pub verify: bool,
    /// Print a line for each collection.
    pub log: bool,
}

/// The machine's memory, or the container's limit if that is lower.
pub fn available_memory() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    let physical = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    container_limit(&groups, Path::new("/sys/fs/cgroup")).map_or(physical, |limit| limit.min(physical))
}

/// The lowest memory limit of this process's control groups and their ancestors, in either version of the interface.
fn container_limit(groups: &str, mount: &Path) -> Option<usize> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(mount.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ancestor_group_can_set_the_limit() {
        let mount = std::env::temp_dir().join(format!("vela-cgroup-{}", std::process::id()));
        fs::create_dir_all(mount.join("outer/inner")).unwrap();
        fs::write(mount.join("outer/memory.max"), "4096\n").unwrap();
        fs::write(mount.join("outer/inner/memory.max"), "max\n").unwrap();
        assert_eq!(container_limit("0::/outer/inner\n", &mount), Some(4096));
        assert_eq!(container_limit("0::/\n", &mount), None);
        fs::remove_dir_all(mount).unwrap();
    }
}
