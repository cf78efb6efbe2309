//! The two ways into the VM: the `vela` launcher, which takes the place of `java`, and `libjvm.so`.

mod arguments;
mod embed;
mod home;
mod launch;

use std::io::Write;

use vela_vm::options::{self, Action, Command, Main};
use vela_vm::{boot, fatal};

/// By default glibc grows a thread's arena a page at a time, with a system call for each.
fn tune_allocator() {
    // SAFETY: no other thread exists yet. Setting the padding stops glibc from raising the threshold by itself.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, 8 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
    }
}

/// The launcher.
pub fn main() {
    tune_allocator();
    let mut command = arguments::read(home::command_line().into_iter()).unwrap_or_else(|message| fatal(message));
    match (&command.action, &command.main) {
        // A reader that has seen enough may close the pipe.
        (Action::Help, _) => return drop(std::io::stdout().write_all(options::help().as_bytes())),
        (Action::ExtractApi(folder), _) => {
            let (package, source) = (folder.join("vela"), include_str!("../api/vela/ValueClass.java"));
            let written = std::fs::create_dir_all(&package)
                .and_then(|()| std::fs::write(package.join("ValueClass.java"), source));
            return written
                .unwrap_or_else(|error| fatal(format_args!("cannot write to {}: {error}", package.display())));
        }
        (Action::Run | Action::DryRun, None) if command.show_settings.is_none() => {
            eprint!("{}", options::help());
            std::process::exit(1);
        }
        _ => {}
    }
    if let Some(Main::Jar(jar)) = &command.main
        && let Err(message) = arguments::check_jar(jar)
    {
        eprintln!("Error: {message} {jar}");
        std::process::exit(1);
    }
    let jdk = home::find(&command.options.java_home).unwrap_or_else(|message| fatal(message));
    if let Action::MakeHome(target) = &command.action {
        return home::make(&jdk, target)
            .unwrap_or_else(|error| fatal(format_args!("cannot make {}: {error}", target.display())));
    }
    command.options.java_home = jdk;
    boot::create(std::mem::take(&mut command.options), vela_natives::natives).unwrap_or_else(|error| fatal(error));
    // The first thread's stack size is not ours to choose, so Java's main thread is another.
    let builder = std::thread::Builder::new().name("vela".into()).stack_size(vela_vm::thread::stack_bytes(None));
    let main = builder
        .spawn(move || run(&command))
        .unwrap_or_else(|error| fatal(format_args!("cannot start a thread with that stack: {error}")));
    _ = main.join();
}

fn run(command: &Command) -> ! {
    let thread = launch::start_library().unwrap_or_else(|message| fatal(message));
    let succeeded = thread.enter(|t| t.scope(|t| launch::run(t, command)).is_ok());
    // This reports an exception that is still pending.
    vela_natives::invocation::destroy_vm();
    std::process::exit(if succeeded { 0 } else { 1 })
}
