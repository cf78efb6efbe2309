//! The cache's folder, and the files of images in it. Any failure means only that there is no image.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::xxh3_64;

use super::region::{Image, REGION_BYTES, Region};
use crate::memory::low;
use crate::vm;

/// The folder is kept below this, by removing the images that were used longest ago.
const MOST_BYTES: u64 = 256 << 20;

/// What a file starts with. The image follows.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Header {
    /// Of all the rest of the file.
    checksum: u64,
    key: u64,
    start: usize,
    bytes: usize,
    root: usize,
}

pub struct Files {
    folder: PathBuf,
    /// Of the build, the JDK and the options.
    key: u64,
    /// Of what is being run.
    application: u64,
    has_own: AtomicBool,
}

impl Header {
    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: it is made of integers, with no padding.
        unsafe { std::slice::from_raw_parts_mut(std::ptr::from_mut(self).cast(), size_of::<Header>()) }
    }

    fn checksum(mut self, image: &[u8]) -> u64 {
        xxh3_64(image) ^ xxh3_64(&self.bytes()[size_of::<u64>()..])
    }
}

/// What changes whenever the file does.
fn identity(path: &Path) -> Option<impl std::fmt::Debug + use<>> {
    let file = fs::metadata(path).ok()?;
    Some([file.dev() as i64, file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()])
}

/// The file that this code was loaded from, which need not be the process's executable.
fn own_file() -> Option<PathBuf> {
    let (maps, address) = (fs::read("/proc/self/maps").ok()?, own_file as *const () as usize);
    let holds = |line: &&[u8]| {
        let ends =
            line.split(|&byte| byte == b' ').next().into_iter().flat_map(|range| range.split(|&byte| byte == b'-'));
        let mut ends = ends.filter_map(|end| usize::from_str_radix(str::from_utf8(end).ok()?, 16).ok());
        ends.next().zip(ends.next()).is_some_and(|(start, end)| (start..end).contains(&address))
    };
    let line = maps.split(|&byte| byte == b'\n').find(holds)?;
    Some(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]).into())
}

/// An image holds addresses, so only one that nobody else could have written will do.
fn is_private(file: &Metadata) -> bool {
    // SAFETY: it has no preconditions.
    file.uid() == unsafe { libc::geteuid() } && file.mode() & 0o022 == 0
}

impl Files {
    pub fn find() -> Option<Files> {
        let (options, jdk) = (&vm().options, &vm().jdk);
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let folder = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("vela");
        let files = (identity(&own_file()?)?, identity(&jdk.home.join("lib/modules"))?);
        let layout = (vm().heap.access().encoding().element_shift(), vm().shared.method_entry());
        let key = format!("{files:?} {layout:?} {}", options.enable_preview);
        let says_what_runs = |name: &str| ["java.class.path", "jdk.module.main", "jdk.module.path"].contains(&name);
        let application: Vec<_> = options.properties.iter().filter(|(name, _)| says_what_runs(name)).collect();
        let [key, application] = [key, format!("{application:?}")].map(|text| xxh3_64(text.as_bytes()));
        Some(Files { folder, key, application, has_own: AtomicBool::new(false) })
    }

    pub fn has_own(&self) -> bool {
        self.has_own.load(Relaxed)
    }

    fn path(&self, is_library: bool) -> PathBuf {
        let owner = if is_library { "library".into() } else { format!("{:016x}", self.application) };
        self.folder.join(format!("{:016x}-{owner}", self.key))
    }

    /// Gives the address of the root.
    pub fn load(&self) -> Option<(usize, Region)> {
        let own = self.read(&self.path(false)).ok().inspect(|_| self.has_own.store(true, Relaxed));
        own.or_else(|| self.read(&self.path(true)).ok())
    }

    /// The image is copied rather than mapped, so that nothing which happens to the file later can reach it.
    fn read(&self, path: &Path) -> io::Result<(usize, Region)> {
        let require = |holds: bool| if holds { Ok(()) } else { Err(io::Error::from(io::ErrorKind::InvalidData)) };
        let mut file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let (metadata, mut header) = (file.metadata()?, Header::default());
        require(metadata.is_file() && is_private(&metadata))?;
        file.read_exact(header.bytes())?;
        let Header { checksum, key, start, bytes, root } = header;
        let holds = |region: &Region| region.0 <= start && start.saturating_add(bytes) <= region.0 + REGION_BYTES;
        let region = Region::BOTH.into_iter().find(holds).ok_or(io::ErrorKind::InvalidData)?;
        require(key == self.key && metadata.len() == (size_of::<Header>() + bytes) as u64)?;
        low::prepare_to_fill(start..start + bytes);
        // SAFETY: the range is in a region, which is mapped and unused.
        let image = unsafe { std::slice::from_raw_parts_mut(start as *mut u8, bytes) };
        let read = file.read_exact(image).and_then(|()| require(header.checksum(image) == checksum));
        read.map(|()| (root, region)).inspect_err(|_| image.fill(0))
    }

    pub fn store(&self, is_library: bool, image: Option<Image>) {
        let temporary = self.folder.join(format!("{:016x}-{}.new", self.key, std::process::id()));
        let written = image
            .map(|image| self.write(&temporary, image).and_then(|()| fs::rename(&temporary, self.path(is_library))));
        if written.is_some_and(|written| written.is_err()) {
            _ = fs::remove_file(&temporary);
        }
        _ = self.trim();
    }

    fn write(&self, path: &Path, Image { memory, root }: Image) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let (start, bytes) = (memory.start, memory.len());
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the pointer is valid. A write past the limit would end the process with a signal.
        if unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) } != 0 || limit.rlim_cur < 2 * bytes as u64 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        // SAFETY: the range is mapped, and the image is complete.
        let image = unsafe { std::slice::from_raw_parts(start as *const u8, bytes) };
        let mut header = Header { checksum: 0, key: self.key, start, bytes, root };
        header.checksum = header.checksum(image);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        [header.bytes(), image].iter().try_for_each(|part| file.write_all(part))
    }

    /// What a run that was killed has left goes the same way.
    fn trim(&self) -> io::Result<()> {
        let is_image = |name: &str| {
            name.split_once('-').is_some_and(|(key, _)| key.len() == 16 && u64::from_str_radix(key, 16).is_ok())
        };
        let entries =
            fs::read_dir(&self.folder)?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_image));
        let mut files: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        files.sort_by_key(|(file, _)| std::cmp::Reverse(file.atime().max(file.mtime())));
        let mut total = 0;
        for (file, path) in files {
            total += file.len();
            if total > MOST_BYTES {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}
