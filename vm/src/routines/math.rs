//! The elementary functions of `Math`, which optimized code calls directly. The C library's sine and cosine are not among
//! them, since OpenJDK's tests refuse some of their results.

pub extern "C" fn exp(x: f64) -> f64 {
    x.exp()
}

pub extern "C" fn log(x: f64) -> f64 {
    x.ln()
}

/// Java differs from C in that 1 to an infinite or undefined power is undefined, and that squares and roots are exactly
/// rounded.
pub extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    match exponent {
        2.0 => base * base,
        0.5 if base > 0.0 => base.sqrt(),
        _ if base.abs() == 1.0 && !exponent.is_finite() => f64::NAN,
        _ => base.powf(exponent),
    }
}
