//! Entry points for what Vela does not have. The JDK's libraries bind them all as they load.

use vela_vm::throw;

/// Questions whose answer is a constant, and notices that only a debugger, a profiler or a class archive would act on.
macro_rules! constants {
    ($($value:literal: $($name:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> usize {
            $value
        }
    )*)*};
}

constants! {
    1: JVM_IsContinuationsSupported JVM_SupportsCX8 JVM_IsUseContainerSupport JVM_IsForeignLinkerSupported;
    // The start-up cache needs no list of classes, no fixed seed and no training.
    0: JVM_IsDumpingClassList JVM_GetRandomSeedForDumping JVM_NeedsClassInitBarrierForCDS JVM_AOTEndRecording
        JVM_LogLambdaFormInvoker;
    // There are no agents and no recorder to tell.
    0: JVM_BeforeHalt JVM_ReportFinalizationComplete JVM_PrintWarningAtDynamicAgentLoad JVM_VirtualThreadStart
        JVM_VirtualThreadEnd JVM_VirtualThreadMount JVM_VirtualThreadUnmount JVM_VirtualThreadHideFrames
        JVM_VirtualThreadDisableSuspend JVM_VirtualThreadPinnedEvent JVM_VirtualThreadStartTransition
        JVM_VirtualThreadEndTransition JVM_VirtualThreadStartFinalTransition JVM_VirtualThreadEndFirstTransition;
    // The library only wants its arguments to escape.
    0: JVM_EnsureMaterializedForStackWalk_func;
    0: JVM_IsStaticallyLinked JVM_RegisterContinuationMethods;
}

macro_rules! unsupported {
    ($($name:ident)*) => {
        exports! {$(
            fn $name(t) -> usize {
                if true {
                    throw!(t, UnsupportedOperationException, "Vela does not implement {}", stringify!($name));
                }
                0usize
            }
        )*}
    };
}

unsupported! {
    JVM_DumpClassListToFile JVM_DumpDynamicArchive
}

// What the JDK's verifier for old class files would ask. Vela never loads it.
unsupported! {
    JVM_GetClassNameUTF JVM_GetClassCPTypes JVM_GetClassCPEntriesCount JVM_GetClassFieldsCount JVM_GetClassMethodsCount
    JVM_GetMethodIxExceptionIndexes JVM_GetMethodIxExceptionsCount JVM_GetMethodIxByteCode JVM_GetMethodIxByteCodeLength
    JVM_GetMethodIxExceptionTableEntry JVM_GetMethodIxExceptionTableLength JVM_GetFieldIxModifiers JVM_GetMethodIxModifiers
    JVM_GetMethodIxLocalsCount JVM_GetMethodIxArgsSize JVM_GetMethodIxMaxStack JVM_IsConstructorIx JVM_IsVMGeneratedMethodIx
    JVM_GetMethodIxNameUTF JVM_GetMethodIxSignatureUTF JVM_GetCPMethodNameUTF JVM_GetCPMethodSignatureUTF
    JVM_GetCPFieldSignatureUTF JVM_GetCPClassNameUTF JVM_GetCPFieldClassNameUTF JVM_GetCPMethodClassNameUTF
    JVM_GetCPFieldModifiers JVM_GetCPMethodModifiers JVM_ReleaseUTF JVM_IsSameClassPackage JVM_FindClassFromClass
}
