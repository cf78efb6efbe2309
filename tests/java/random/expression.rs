//! Random expressions. None depends on the bits of a NaN, which Java leaves open.

use super::Generator;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Byte,
    Short,
    Char,
    Int,
    Long,
    Float,
    Double,
}

use Type::{Byte, Char, Double, Float, Int, Long, Short};

impl Type {
    pub const ALL: [Type; 7] = [Byte, Short, Char, Int, Long, Float, Double];

    pub fn name(self) -> &'static str {
        ["byte", "short", "char", "int", "long", "float", "double"][self as usize]
    }

    /// What the names of its variables and arrays start with.
    pub fn letter(self) -> char {
        b"bscijfd"[self as usize].into()
    }

    pub fn is_floating(self) -> bool {
        matches!(self, Float | Double)
    }
}

/// Where an expression is.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Anywhere,
    /// In a loop meant for the vectorizer, with this index: it may only read elements and compute.
    Element(&'a str),
}

impl Generator {
    pub fn any_type(&mut self) -> Type {
        self.pick(&[Byte, Short, Char, Int, Int, Int, Int, Long, Long, Float, Double])
    }

    pub fn variable(&mut self, of: Type) -> String {
        format!("{}{}", of.letter(), self.below([1, 1, 1, 3, 2, 2, 2][of as usize]))
    }

    pub fn array(&mut self, of: Type) -> String {
        format!("{}{}{}", if self.one_in(6) { "s." } else { "" }, of.letter(), self.word("a b"))
    }

    pub fn constant(&mut self, of: Type) -> String {
        const INTS: &str = "0 1 -1 2 3 5 7 8 9 10 -9 16 18 31 32 33 -33 63 64 -96 127 128 255 256 1000 32767 65535 65536 \
                            0x01ffffff 0x40000000 0x7fffffff 0x80000000 0x80000001";
        const LONGS: &str = "0xffffffffL 0x100000000L 0x80000000L Long.MAX_VALUE Long.MIN_VALUE 1000000007L -4096L";
        const REALS: &str =
            "0.0 -0.0 1.0 -1.0 0.5 2.0 0.1 3.0 -2.5 1e10 1e-40 1e19 2147483648.0 Double.NaN 1/0.0 -1/0.0";
        let text = match of {
            Float | Double => self.word(REALS).into(),
            Long if self.one_in(3) => self.word(LONGS).into(),
            Long if self.one_in(6) => format!("{}L", self.next() as i64),
            _ if self.one_in(6) => (self.next() as i32 >> self.below(28)).to_string(),
            _ => self.word(INTS).to_string(),
        };
        format!("({}) ({text})", of.name())
    }

    /// An index that is nearly always in bounds.
    pub fn index(&mut self) -> String {
        match self.below(8) {
            0..4 if !self.counters.is_empty() => {
                let counter = self.pick(&self.counters.clone());
                format!("{counter}{}", self.pick(&["", "", "", "", " + 1", " - 1", " * 2", " & 7", " >> 1"]))
            }
            4 => self.below(8).to_string(),
            5 => format!("n - {}", 1 + self.below(3)),
            _ => format!("({} >>> 1) % n", self.expression(Int, 1, Place::Anywhere)),
        }
    }

    pub fn element(&mut self, of: Type, index: &str) -> String {
        let index = match self.below(16) {
            0 => format!("{index} + {}", 1 + self.below(4)),
            1 => format!("{index} - 1"),
            2 => format!("{index} + s.offset"),
            3 => format!("n - 1 - {index}"),
            _ => index.into(),
        };
        format!("{}[{index}]", self.array(of))
    }

    pub fn field(&mut self, of: Type) -> String {
        match of {
            Int if self.one_in(3) => "si".into(),
            Long if self.one_in(4) => "sj".into(),
            _ => format!("{}.{}", self.word("o0 o1 s.shape"), of.letter()),
        }
    }

    fn leaf(&mut self, of: Type, place: Place) -> String {
        match (self.below(10), place) {
            (0..2, _) => self.constant(of),
            (2..8, Place::Element(index)) => self.element(of, index),
            (8, Place::Element(index)) if self.one_in(2) => format!("({}) {index}", of.name()),
            (2 | 3, _) => format!("{}[{}]", self.array(of), self.index()),
            (4, _) => self.field(of),
            (5, _) if of == Int && !self.counters.is_empty() => self.pick(&self.counters.clone()),
            _ => self.variable(of),
        }
    }

    pub fn expression(&mut self, of: Type, depth: usize, place: Place) -> String {
        if depth == 0 || self.one_in(6) {
            return format!("({})", self.leaf(of, place));
        }
        let (a, name) = (self.expression(of, depth - 1, place), of.name());
        let b = if self.one_in(3) { format!("({})", self.constant(of)) } else { self.expression(of, depth - 1, place) };
        let text = match self.below(20) {
            0 | 1 => {
                let from = self.any_type();
                self.expression(from, depth - 1, place)
            }
            2 | 3 => format!("{} ? {a} : {b}", self.condition(depth - 1, place)),
            4 => format!("Math.{}({a}, {b})", self.word("min max")),
            5 => format!("{}({a})", self.word("- Math.abs")),
            6 if matches!(place, Place::Anywhere) => self.call(of, &a),
            7 | 8 if of.is_floating() => match self.below(4) {
                0 => format!("Math.fma({a}, {b}, {})", self.expression(of, 0, place)),
                1 if matches!(place, Place::Anywhere) => format!("{a} % {b}"),
                _ => format!("Math.{}({a})", self.word("sqrt floor ceil rint round signum")),
            },
            _ if of.is_floating() => format!("{a} {} {b}", self.word("+ - * / + *")),
            7 => self.bits(of, &a, &b),
            8 | 9 if self.one_in(8) => format!("{a} {} {b}", self.word("/ %")),
            8 | 9 => format!(
                "{a} {} {}",
                self.word("/ %"),
                self.word("1 -1 2 3 4 7 -7 10 16 -16 255 1000 0x7fffffff 0x80000000")
            ),
            10 | 11 => format!(
                "{a} {} {}",
                self.word("<< >> >>>"),
                if self.one_in(3) { b } else { self.below(66).to_string() }
            ),
            12 if self.one_in(2) => format!("~{a}"),
            _ => format!("{a} {} {b}", self.word("+ - * & | ^ + *")),
        };
        format!("(({name}) ({text}))")
    }

    fn bits(&mut self, of: Type, a: &str, b: &str) -> String {
        let class = if of == Long { "Long" } else { "Integer" };
        match self.below(6) {
            0 => format!("{class}.{}({a}, (int) {b})", self.word("rotateLeft rotateRight")),
            1 => format!("{class}.{}({a}, {b})", self.word("compare compareUnsigned")),
            2 => format!(
                "{}({a}, {b} | 1)",
                self.word("Math.floorMod Math.floorDiv Math.multiplyHigh Long.divideUnsigned")
            ),
            3 if self.one_in(3) => format!("Math.{}Exact({a}, {b})", self.word("add subtract multiply")),
            _ => format!(
                "{class}.{}({a})",
                self.word("bitCount numberOfLeadingZeros numberOfTrailingZeros reverse reverseBytes signum")
            ),
        }
    }

    fn call(&mut self, of: Type, a: &str) -> String {
        match self.below(9) {
            0 if self.callees > 0 && self.repeats == 1 => {
                format!("m{}(s, (int) {a}, j1, d1, {})", self.below(self.callees), self.shape())
            }
            0 | 1 => format!("{}.area((int) {a})", self.shape()),
            2 => format!("((Measured) {}).weight({a})", self.shape()),
            3 => format!("s.operator.applyAsInt((int) {a})"),
            4 => format!("Long.valueOf((long) {a}).hashCode()"),
            5 => format!("s.text.charAt((int) {a} & 15)"),
            6 => format!("State.area({}, (int) {a})", self.shape()),
            7 => format!("State.kind((int) {a}, {})", if self.one_in(4) { "s.box".into() } else { self.shape() }),
            _ => format!("{}{}", self.variable(of), self.word("++ --")),
        }
    }

    pub fn shape(&mut self) -> String {
        match self.below(10) {
            0 | 1 => format!("new {}({})", self.word("Shape Square Circle"), self.variable(Int)),
            2 => format!("s.shapes[{} & 7]", self.variable(Int)),
            3 if self.one_in(3) => format!("(({}) o0)", self.word("Square Shape")),
            3 if self.one_in(3) => "o1.next".into(),
            _ => self.word("o0 o1 s.shape").into(),
        }
    }

    pub fn condition(&mut self, depth: usize, place: Place) -> String {
        let anywhere = matches!(place, Place::Anywhere);
        let text = match self.below(12) {
            0 if depth > 0 => {
                format!(
                    "{} {} {}",
                    self.condition(depth - 1, place),
                    self.word("&& || ^"),
                    self.condition(depth - 1, place)
                )
            }
            1 if depth > 0 => format!("!{}", self.condition(depth - 1, place)),
            2 if anywhere => format!("s.round {} {}", self.word("> == <"), 20 + self.below(40)),
            3 if anywhere => {
                format!("(Shape) {} instanceof {}", self.shape(), self.word("Square Circle Cube Measured"))
            }
            4 if anywhere => format!("(Shape) {} {} {}", self.shape(), self.word("== !="), self.word("null o0 o1")),
            _ => {
                let of = self.any_type();
                format!(
                    "{} {} {}",
                    self.expression(of, depth, place),
                    self.word("< <= > >= == != < >"),
                    self.expression(of, 0, place)
                )
            }
        };
        format!("({text})")
    }
}
