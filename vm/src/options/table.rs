//! Every option, once. Parsing, `--help` and `docs/options.md` all read this table.

use std::num::NonZeroU64;
use std::time::Duration;

use vela_gc::Collector;
use vela_gc::barrier::Barrier;
use vela_jit::machine::Machine;
use vela_jit::vector::Policy;

use super::command::{Action, Command, Main, Outcome, number, paths, size};
use super::{Mode, Tier, Verify};
use crate::optimizer::Settings;

/// How an option is spelled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// The name alone.
    Bare,
    /// The name, then at once a value, described here.
    Joined(&'static str),
    /// The name, then `=` and a value or the value as the next argument.
    Separate(&'static str),
    /// `-XX:+Name` or `-XX:-Name`. The value is the sign.
    Switch,
}

pub(super) struct Spec {
    pub names: &'static [&'static str],
    pub form: Form,
    pub help: &'static str,
    pub apply: fn(&mut Command, &str) -> Outcome,
}

use Form::{Bare, Joined, Separate, Switch};

/// A row is the names, the form, the help and a statement that may use `?` on the command `c` and the value `v`.
macro_rules! options {
    ($c:ident, $v:ident; $($($name:literal)|+ $form:ident $(($value:literal))?, $help:literal => $apply:expr;)*) => {
        &[$(Spec {
            names: &[$($name),+],
            form: $form $(($value))?,
            help: $help,
            apply: |$c, $v| {
                let _ = (&$c, $v);
                $apply;
                Ok(())
            },
        }),*]
    };
}

pub(super) const SECTIONS: &[(&str, &[Spec])] = &[
    ("What to run", LAUNCH),
    ("Modules", MODULES),
    ("Run time", RUNTIME),
    ("Memory", MEMORY),
    ("Value classes", VALUES),
    ("Compilers", COMPILERS),
];

const LAUNCH: &[Spec] = options! { c, v;
    "-cp" | "-classpath" | "--class-path" Separate("PATH"),
        "folders and jars to search, separated by ':'; DIR/* is every jar in DIR" => c.class_path = Some(v.into());
    "-jar" Bare, "run the main class of the jar that follows" => c.expects_jar = true;
    "-m" | "--module" Separate("MODULE[/CLASS]"), "run a module's main class" => c.main = Some(Main::Module(v.into()));
    "--source" Separate("VERSION"), "run the source file that follows, in this version of the language" => {
        c.expects_source = true;
        c.set("jdk.internal.javac.source", v)
    };
    "-D" Joined("NAME=VALUE"), "set a system property" => c.define(v);
    "--java-home" Separate("DIR"), "the JDK whose class library is used" => c.options.java_home = v.into();
    "--dry-run" Bare, "load the main class, but do not run it" => c.action = Action::DryRun;
    "--version" Bare, "print the version" => c.action = Action::Version { to_stderr: false };
    "-version" Bare, "print the version to standard error" => c.action = Action::Version { to_stderr: true };
    "--show-version" Bare, "print the version, and go on" => c.show_version_to_stderr = Some(false);
    "-showversion" Bare, "print the version to standard error, and go on" => c.show_version_to_stderr = Some(true);
    "-XshowSettings" Joined("[:CATEGORY]"), "print settings, and go on" => c.show_settings = Some(v.into());
    "--help" | "-help" | "-h" | "-?" | "-X" | "--help-extra" Bare, "print this list" => c.action = Action::Help;
    "--make-home" Separate("DIR"),
        "make a JDK home, for JAVA_HOME, whose java and other tools run on Vela" => c.action = Action::MakeHome(v.into());
};

const MODULES: &[Spec] = options! { c, v;
    "-p" | "--module-path" Separate("PATH"), "where modules are" => c.set("jdk.module.path", v);
    "--upgrade-module-path" Separate("PATH"), "where replacements for the JDK's modules are" =>
        c.set("jdk.module.upgrade.path", v);
    "--add-modules" Separate("MODULES"), "resolve these too" => c.append("jdk.module.addmods", v);
    "--limit-modules" Separate("MODULES"), "observe only these" => c.set("jdk.module.limitmods", v);
    "--add-reads" Separate("MODULE=TARGETS"), "let a module read others" => c.append("jdk.module.addreads", v);
    "--add-exports" Separate("MODULE/PACKAGE=TARGETS"), "export a package" => c.append("jdk.module.addexports", v);
    "--add-opens" Separate("MODULE/PACKAGE=TARGETS"), "open a package" => c.append("jdk.module.addopens", v);
    "--patch-module" Separate("MODULE=PATH"), "override or add to a module's classes" => {
        let (module, path) = v.split_once('=').ok_or("MODULE=PATH")?;
        c.options.patches.push((module.into(), paths(path)));
        c.append("jdk.module.patch", v)
    };
    "--enable-native-access" Separate("MODULES"), "let these call restricted methods" =>
        c.append("jdk.module.enable.native.access", v);
    "--illegal-native-access" Separate("allow|warn|deny"), "what happens when others do" =>
        c.set("jdk.module.illegal.native.access", v);
    "--sun-misc-unsafe-memory-access" Separate("allow|warn|debug|deny"), "what happens on use of sun.misc.Unsafe" =>
        c.set("sun.misc.unsafe.memory.access", v);
    "--list-modules" Bare, "list the observable modules" => c.action = Action::ListModules;
    "-d" | "--describe-module" Separate("MODULE"), "describe a module" => c.action = Action::DescribeModule(v.into());
    "--show-module-resolution" Bare, "print how modules are resolved" => c.set("jdk.module.showModuleResolution", "true");
    "--validate-modules" Bare, "check the module path" => {
        c.set("jdk.module.validation", "true");
        c.action = Action::StartOnly
    };
};

const RUNTIME: &[Spec] = options! { c, v;
    "-ea" | "-enableassertions" Joined("[:CLASS|:PACKAGE...]"), "enable assertions" => c.assertions(v, true)?;
    "-da" | "-disableassertions" Joined("[:CLASS|:PACKAGE...]"), "disable assertions" => c.assertions(v, false)?;
    "-esa" | "-enablesystemassertions" Bare, "enable the JDK's assertions" => c.options.assertions.system = true;
    "-dsa" | "-disablesystemassertions" Bare, "disable the JDK's assertions" => c.options.assertions.system = false;
    "--enable-preview" Bare, "allow classes that use preview features" => c.options.enable_preview = true;
    "--finalization" Separate("enabled|disabled"), "whether finalizers run" => c.options.no_finalization = match v {
        "enabled" => false,
        "disabled" => true,
        _ => return Err("enabled or disabled"),
    };
    "-Xss" Joined("SIZE"), "the stack size of threads" => c.options.stack_bytes = match size(v)? {
        0 => None,
        ..0x1_0000 | 0x4000_0001.. => return Err("a stack of 64k to 1g"),
        bytes => Some(bytes),
    };
    "-XX:ThreadStackSize=" Joined("KILOBYTES"), "the same" =>
        c.options.stack_bytes = Some(size(v)?.saturating_mul(1024)).filter(|&bytes| bytes != 0);
    "-Xbootclasspath/a:" Joined("PATH"), "add to the boot class path" => {
        c.options.boot_append.extend(paths(v));
        let whole = std::env::join_paths(&c.options.boot_append).unwrap_or_default();
        c.set("jdk.boot.class.path.append", &whole.to_string_lossy())
    };
    "-Xverify:" Joined("none|remote|all"), "whose classes are verified; by default all but the boot loader's" =>
        c.options.verify = match v {
            "none" => Verify::None,
            "remote" => Verify::Remote,
            "all" => Verify::All,
            _ => return Err("none, remote or all"),
        };
    "-noverify" Bare, "verify no class" => c.options.verify = Verify::None;
    "-verbose:class" | "-verbose" Bare, "print each class as it is loaded" => c.options.verbose_class = true;
    "-Xshare:off" Bare, "neither use nor write the start-up cache" => c.options.no_cache = true;
    "-Xcheck:jni" Bare, "check the arguments of every JNI call, and name any misuse" => c.options.checks_jni = true;
    "-Xrs" Bare, "leave SIGINT, SIGTERM, SIGHUP and SIGQUIT alone" => c.options.reduce_signals = true;
    "RedirectChildJVMs" Switch, "a program that starts ${java.home}/bin/java gets Vela; on by default" =>
        c.options.keeps_child_jvms = v == "-";
    "IgnoreUnrecognizedVMOptions" Switch, "skip unknown -XX options" => c.ignores_unknown = v == "+";
};

const MEMORY: &[Spec] = options! { c, v;
    "-Xmx" | "-XX:MaxHeapSize=" Joined("SIZE"), "the largest heap; by default a quarter of memory, up to 20g" =>
        c.options.heap.max_bytes = Some(size(v)?);
    "-XX:MaxRAMPercentage=" Joined("PERCENT"), "the largest heap as a share of the machine's or container's memory" =>
        c.heap_percentage = Some(number(v).ok().filter(|share| (0.0..=100.0).contains(share)).ok_or("0 to 100")?);
    "-Xms" | "-XX:InitialHeapSize=" Joined("SIZE"), "how much heap may fill before the first full collection" =>
        c.options.heap.initial_bytes = Some(size(v)?);
    "-Xmn" Joined("SIZE"), "a fixed size for the young generation" => c.options.heap.young_bytes = Some(size(v)?);
    "UseParallelGC" Switch, "the generational collector, which is the default" => c.collector(v, Collector::Parallel);
    "UseSerialGC" Switch, "the same, with one worker" => if v == "+" {
        (c.options.heap.collector, c.options.heap.workers) = (Collector::Parallel, Some(1));
    };
    "UseG1GC" Switch, "the generational collector with concurrent marking and a pause goal" => c.collector(v, Collector::G1);
    "UseZGC" Switch, "the collector that marks and moves objects while the program runs" => c.collector(v, Collector::Z);
    "UseEpsilonGC" Switch, "never collect" => c.collector(v, Collector::Epsilon);
    "-XX:ParallelGCThreads=" Joined("N"), "how many threads collect" => c.options.heap.workers = Some(number(v)?);
    "-XX:ConcGCThreads=" Joined("N"), "how many threads collect while the program runs" =>
        c.options.heap.concurrent_workers = Some(number(v)?);
    "-XX:MaxGCPauseMillis=" Joined("MILLIS"), "G1's goal for a pause; by default 50" =>
        c.options.heap.pause_goal = Some(Duration::from_millis(number::<NonZeroU64>(v).or(Err("1 or more"))?.get()));
    "UseCompressedOops" Switch, "32-bit references; on for heaps up to 30g" => c.options.heap.wide_references = v == "-";
    "DisableExplicitGC" Switch, "System.gc() does nothing" => c.options.no_explicit_collection = v == "+";
    "-XX:MaxMetaspaceSize=" Joined("SIZE"), "the limit on class metadata; by default 768m" =>
        c.options.max_metadata_bytes = Some(size(v)?);
    "-XX:MaxDirectMemorySize=" Joined("SIZE"), "the limit on direct buffers" =>
        c.set("sun.nio.MaxDirectMemorySize", &size(v)?.to_string());
    "-XX:ActiveProcessorCount=" Joined("N"), "how many processors the program is told of" =>
        c.options.processors = usize::try_from(number::<isize>(v)?).ok().filter(|&count| count != 0);
    "-Xlog:gc" | "-verbose:gc" Bare, "print a line for each collection" => c.options.heap.log = true;
    "-XX:GCStressInterval=" Joined("N"), "collect at every Nth allocation, and verify the heap" =>
        c.options.heap.stress_interval = number(v)?;
    "VerifyGC" Switch, "verify the heap around each collection" => c.options.heap.verify = v == "+";
    "-XX:OmitBarrier=" Joined("NAME"), "break the collector, to test its verifier: card, snapshot, referent or load" =>
        c.options.heap.omitted_barrier = Some(match v {
            "card" => Barrier::Card,
            "snapshot" => Barrier::Snapshot,
            "referent" => Barrier::Referent,
            "load" => Barrier::Load,
            _ => return Err("card, snapshot, referent or load"),
        });
};

const VALUES: &[Spec] = options! { c, v;
    "--extract-api" Separate("DIR"),
        "write vela/ValueClass.java under DIR, to compile against" => c.action = Action::ExtractApi(v.into());
    "UseArrayFlattening" Switch, "lay values out in place in arrays; on by default" =>
        c.options.no_array_flattening = v == "-";
    "UseFieldFlattening" Switch, "lay values out in place in fields; on by default" =>
        c.options.no_field_flattening = v == "-";
    "PrintFieldLayout" Switch, "print the layout of each class of the program, and why it is not flat if it is not" =>
        c.options.print_field_layout = v == "+";
};

const COMPILERS: &[Spec] = options! { c, v;
    "-Xmixed" Bare, "compile methods as they get hot, which is the default" => c.options.mode = Mode::Mixed;
    "-Xint" Bare, "only interpret" => c.options.mode = Mode::Interpret;
    "-Xcomp" Bare, "compile each method before it first runs" => c.options.mode = Mode::Compile;
    "-Xbatch" Bare, "wait for each compilation" => c.options.batch = true;
    "BackgroundCompilation" Switch, "the opposite of -Xbatch" => c.options.batch = v == "-";
    "-XX:TieredStopAtLevel=" Joined("LEVEL"), "the highest tier: 0 interpreter, 1 to 3 baseline, 4 optimizer" =>
        c.options.highest_tier = match number::<u8>(v)? {
            0 => Tier::Interpreter,
            1..=3 => Tier::Baseline,
            _ => Tier::Optimizer,
        };
    "-XX:CompileThresholdScaling=" Joined("FACTOR"), "scale how hot a method must be to move up" =>
        c.options.threshold_scale = Some(number(v)?);
    "-XX:CompileCommand=" Joined("COMMAND,Class::method"), "inline, dontinline, blackhole or quiet; others are ignored" =>
        c.options.directives.add(v)?;
    "-XX:CompileCommandFile=" Joined("FILE"), "the same, with a command on each line" => c.options.directives.add_file(v)?;
    "-XX:LoopMaxUnroll=" Joined("COUNT"), "the most copies of a scalar loop's body; 1 turns off vector loops too" =>
        c.options.optimizer.most_unrolled = Some(number(v)?);
    "PrintCompilation" Switch, "print a line for each compilation" => c.options.print_compilation = v == "+";
    "-XX:CICompilerCount=" Joined("COUNT"), "the most threads that optimize" =>
        c.options.optimizer.threads = Some(number(v)?);
    "PrintLoops" Switch, "print how each hot loop was vectorized, or why it was not" =>
        c.options.optimizer.loops = v == "+";
    "PrintAssembly" Switch, "print the instructions of each optimized method" => c.options.optimizer.assembly = v == "+";
    "-XX:CPUModel=" Joined("NAME"), "tune for that processor; if its code cannot run here, only print its loops and assembly" =>
        c.options.optimizer.machine = Some(Machine::named(v).ok_or("a processor, as listed in docs/vectors.md")?);
    "-XX:LoopPipelining=" Joined("off|auto|always"), "when to software-pipeline loops; auto is where the model predicts a gain" =>
        c.options.optimizer.loop_passes.pipelining = Settings::policy(v, Policy::Always).ok_or("off, auto or always")?;
    "-XX:LoopDistribution=" Joined("off|auto|always|maximal"), "when to split loops; maximal is into the smallest parts" =>
        c.options.optimizer.loop_passes.distribution =
            Settings::policy(v, Policy::Maximal).ok_or("off, auto, always or maximal")?;
    "CITime" Switch, "add the time of each pass to the line of each compilation" =>
        c.options.optimizer.times = v == "+";
    "-XX:PrintIR=" Joined("TEXT"), "print the IR after each pass, for methods whose Class::name contains TEXT" =>
        c.options.optimizer.dump = Some(v.into());
    "VerifyIR" Switch, "check the IR after each pass, and the register allocation" =>
        c.options.optimizer.verify = v == "+";
    "-XX:OptimizeOnly=" Joined("TEXT"), "optimize only methods whose Class::name contains TEXT" =>
        c.options.optimizer.only = Some(v.into());
    "-XX:DisablePass=" Joined("NAME"), "leave out an optional step of the optimizer" => {
        Settings::is_optional_step(v).then_some(()).ok_or("an optional step, as listed in docs/optimizer.md")?;
        c.options.optimizer.disabled.push(v.into())
    };
    "-XX:CompilationLimit=" Joined("COUNT"), "stop optimizing after so many compilations" =>
        c.options.optimizer.compilation_limit = Some(number(v)?);
    "-XX:PassLimit=" Joined("COUNT"), "run only so many optional steps in the last of them, or in all with no limit" =>
        c.options.optimizer.pass_limit = Some(number(v)?);
    "-XX:DeoptimizeRandomly=" Joined("SEED"), "make optimized code deoptimize at random places" =>
        c.options.optimizer.random_deoptimization = Some(number(v)?);
    "-XX:FlameGraph=" Joined("FILE"), "sample the threads, and draw their processor time in that SVG file at exit" => c.options.flame_graph = Some(v.into());
    "PerfMap" Switch, "name compiled code for perf, in /tmp/perf-PID.map" => c.options.optimizer.perf_map = v == "+";
    "-XX:UseAVX=" Joined("2|3"), "on x86-64, the highest AVX level" => c.options.use_avx = Some(number(v)?);
    "-XX:UseSVE=" Joined("0|1|2"), "on AArch64, the highest SVE level; 0 is NEON" => c.options.use_sve = Some(number(v)?);
    "-XX:MaxVectorSize=" Joined("BYTES"), "the longest vector; on SVE, every thread's vector length" =>
        c.options.max_vector_size = Some(number(v)?);
};

/// HotSpot's tuning hints, which mean nothing here and change no program's results. A name stands for `-XX:+Name`,
/// `-XX:-Name` and `-XX:Name=value`; one that starts with `-` is the start of an option.
pub(super) const HINTS: &str = "-server -client -Xshare: -Xnoclassgc -Xdiag -Xlog:disable --illegal-access= \
    AlwaysPreTouch AutoBoxCacheMax AutoCreateSharedArchive ClassUnloading CompactStrings \
    CompileThreshold CompressedClassSpaceSize CreateCoredumpOnCrash \
    DoEscapeAnalysis EnableDynamicAgentLoading ErrorFile ExplicitGCInvokesConcurrent FreqInlineSize GCTimeRatio \
    HeapDumpPath InitialCodeCacheSize InitialRAMPercentage InlineSmallCode LoopUnrollLimit \
    MaxHeapFreeRatio MaxInlineLevel MaxInlineSize MaxNewSize MaxTenuringThreshold MetaspaceSize \
    MinHeapFreeRatio MinRAMPercentage NewRatio NewSize OmitStackTraceInFastThrow OptimizeStringConcat \
    ParallelRefProcEnabled PerfDisableSharedMem ReservedCodeCacheSize SharedArchiveFile \
    ShowCodeDetailsInExceptionMessages SoftRefLRUPolicyMSPerMB StringTableSize SurvivorRatio TieredCompilation \
    UnlockDiagnosticVMOptions UnlockExperimentalVMOptions UseAdaptiveSizePolicy UseCompactObjectHeaders \
    UseCompressedClassPointers UseContainerSupport UseGCOverheadLimit UseLargePages UseNUMA UsePerfData \
    UseStringDeduplication UseSystemMemoryBarrier UseTLAB UseTransparentHugePages";

/// What Vela lacks, by the start of the options that ask for it.
pub(super) const REFUSED: &[(&[&str], &str)] = &[
    (&["-javaagent:", "-agentlib:", "-agentpath:", "-Xrun"], "agents"),
    (&["-XX:StartFlightRecording", "-XX:FlightRecorderOptions", "-XX:+FlightRecorder"], "Flight Recorder"),
    (&["-XX:+UseShenandoahGC"], "Shenandoah"),
    (&["-XX:+HeapDumpOnOutOfMemoryError"], "heap dumps"),
    (&["-Xlog"], "logs other than -Xlog:gc"),
];
