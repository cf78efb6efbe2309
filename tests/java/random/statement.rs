//! Random statements. Every loop is bounded, and every statement can complete, so that javac finds none unreachable.

use super::Generator;
use super::expression::Place::{Anywhere, Element};
use super::expression::Type::{self, Int};

/// No further loop is nested in code that may run this often.
const MAX_REPEATS: usize = 200;
/// About how long the arrays are.
const LENGTH: usize = 60;

impl Generator {
    /// A statement whose exceptions are noted and survived.
    pub fn guarded(&mut self, depth: usize) {
        self.line("try {");
        self.statement(depth);
        if self.one_in(4) {
            let narrow = self.word("ArithmeticException IndexOutOfBoundsException NullPointerException");
            let name = self.fresh("e");
            self.line(format!("}} catch ({narrow} {name}) {{"));
            self.statement(0);
        }
        let name = self.fresh("e");
        self.line(format!("}} catch (RuntimeException {name}) {{ s.caught({name});"));
        if self.one_in(6) {
            self.line("} finally {");
            self.statement(0);
        }
        self.line("}");
    }

    fn block(&mut self, opening: String, depth: usize) {
        self.line(format!("{opening} {{"));
        for _ in 0..1 + self.below(3) {
            self.statement(depth - 1);
        }
        self.line("}");
    }

    fn statement(&mut self, depth: usize) {
        let may_loop = self.repeats < MAX_REPEATS;
        match if depth == 0 { usize::MAX } else { self.below(20) } {
            0..4 if may_loop => self.counted_loop(depth),
            4..8 if may_loop => self.element_loop(),
            8..11 => {
                let condition = self.condition(1, Anywhere);
                self.block(format!("if {condition}"), depth);
                if self.one_in(2) {
                    self.block("else".into(), depth);
                }
            }
            11 => self.switch(depth),
            12 => self.guarded(depth - 1),
            13 => {
                let lock = self.shape();
                self.block(format!("synchronized ({lock})"), depth);
            }
            14 | 17 => self.object_statement(),
            15 if !self.counters.is_empty() => {
                let (condition, exit) = (self.condition(0, Anywhere), self.word("break continue"));
                let counter = self.pick(&self.counters.clone());
                self.line(format!("if {condition} {exit} L{counter};"));
            }
            16 if self.one_in(3) => {
                let (condition, exit) =
                    (self.condition(0, Anywhere), self.pick(&["throw new IllegalStateException()", "return i1"]));
                self.line(format!("if (s.round > 30 && {condition}) {exit};"));
            }
            _ => self.assignment(),
        }
    }

    fn operator(&mut self, of: Type) -> &'static str {
        self.word(if of.is_floating() { "= = += -= *=" } else { "= = = += -= *= ^= |= &=" })
    }

    fn assignment(&mut self) {
        let of = self.any_type();
        let target = match self.below(6) {
            0 | 1 => format!("{}[{}]", self.array(of), self.index()),
            2 => self.field(of),
            _ => self.variable(of),
        };
        let (operator, value) = (self.operator(of), self.expression(of, 3, Anywhere));
        self.line(format!("{target} {operator} {value};"));
    }

    fn object_statement(&mut self) {
        let (shape, of, name) = (self.shape(), self.any_type(), self.fresh("t"));
        let (variable, value) = (self.variable(Int), self.expression(Int, 1, Anywhere));
        let (to, from, letter) = (self.array(of), self.array(of), of.letter());
        let line = match self.below(17) {
            0 => format!("o1 = {shape};"),
            1 => format!("s.shapes[{value} & 7] = {shape};"),
            2 => format!("o1.next = {shape};"),
            3 => format!("{{ int {name} = {value}; s.operator = x -> x {} {name}; }}", self.word("+ * ^ >>")),
            4 => format!(
                "{{ Shape {name} = {shape}; java.util.function.IntSupplier f = () -> {name}.area(3); {variable} += f.getAsInt(); }}"
            ),
            5 => format!("System.arraycopy({from}, {value} & 7, {to}, i1 & 7, n - 8 + s.offset);"),
            6 => format!(
                "{{ {0}[] {name} = new {0}[{value} % 5 + 3]; {name}[i2 & 1] = {letter}0; s.mix({name}[1]); }}",
                of.name()
            ),
            7 => format!("{letter}a = {};", if self.one_in(2) { from } else { format!("{from}.clone()") }),
            9..12 => return self.cells(),
            8 if self.one_in(2) => format!(
                "{{ int[] {name} = {{i0, {value}, 3}}; if ((i1 & 7) == 0) {name}[i2 & 1]++; else if ((i1 & 7) == 1) s.box = {name}; else {variable} += {name}[1]; }}"
            ),
            12 | 13 => return self.boxes(),
            15 => format!("System.arraycopy({from}, {value} & 7, {to}, i1 & 7, {});", self.below(8)),
            14 => return self.stream(),
            8 => format!("((Object[]) s.squares)[i2 & 3] = {shape};"),
            _ => format!(
                "{{ Shape {name} = new Square({value}); {name}.j += j1; if {} o1 = {name}; {variable} ^= {name}.area(i0); }}",
                self.condition(0, Anywhere)
            ),
        };
        self.line(line);
    }

    /// Objects that seldom escape, and that are aliased, merged, nested, locked and carried round loops.
    fn cells(&mut self) {
        let (a, b, value) = (self.fresh("t"), self.fresh("t"), self.expression(Int, 1, Anywhere));
        self.line(format!("{{ Cell {a} = new Cell({value}), {b} = new Cell(i1);"));
        for _ in 0..1 + self.below(4) {
            let (to, from) = (self.pick(&[&a, &b]), self.pick(&[&a, &b]));
            let (value, counter) = (self.expression(Int, 1, Anywhere), self.fresh("k"));
            let control = match self.below(4) {
                3 => format!("if (({value} & 7) == 1)"),
                0 => format!("if {}", self.condition(0, Anywhere)),
                1 => format!("for (int {counter} = 0; {counter} < (i2 & 3); {counter}++)"),
                _ => String::new(),
            };
            let action = match self.below(15) {
                0 | 1 => format!("{to} = new Cell({from}.i + {value});"),
                2 => format!("{to} = {from};"),
                3 => format!("{to}.add({value});"),
                4 => format!("synchronized ({to}) {{ {from}.b += {value}; }}"),
                5 => format!("{to}.inner = new Cell({from}.b);"),
                6 => format!("if ({from}.inner != null) {to}.i ^= {from}.inner.i++;"),
                7 => format!("{to}.inner = {from};"),
                8 => format!("s.mix({to} == {from}.inner || {from} == s.cell ? 1 : 0);"),
                9 => format!("s.mix({to}.chain());"),
                10 => format!("s.keep({to});"),
                11 => format!("{{ s.cell = {to}; {from}.i++; s.mix(s.cell.i); }}"),
                12 => format!("{to}.add(s.disturb());"),
                13 => format!("Cell.I.setVolatile({to}, (int) Cell.I.get({from}) + 1);"),
                _ => format!("{to}.i -= Integer.valueOf({value}) + {from}.b;"),
            };
            self.line(format!("{control} {action}"));
        }
        let last = self.pick(&[&a, &b]);
        self.line(format!("s.mix({a}.i).mix({last}.b);"));
        if self.one_in(2) {
            let (condition, kept) = (self.condition(0, Anywhere), self.pick(&[&a, &b]));
            self.line(format!(
                "if {condition} {{ s.keep({kept}); {a}.i++; s.mix(s.cell == {b} ? s.cell.chain() : 0); }}"
            ));
        }
        self.line("}");
    }

    /// Boxes, in and out of the library's caches, that are compared, carried round loops and seldom kept.
    fn boxes(&mut self) {
        let (a, b, (class, cast)) =
            (self.fresh("t"), self.fresh("t"), self.pick(&[("Integer", "int"), ("Long", "long")]));
        let (value, range) = (self.expression(Int, 1, Anywhere), self.word("100 130 300"));
        self.line(format!("{{ {class} {a} = ({cast}) ({value} % {range}), {b} = ({cast}) (i2 * 4);"));
        for _ in 0..1 + self.below(4) {
            let (to, from, counter) = (self.pick(&[&a, &b]), self.pick(&[&a, &b]), self.fresh("k"));
            let control = if self.one_in(2) { format!("if {}", self.condition(0, Anywhere)) } else { String::new() };
            let action = match self.below(6) {
                0 => format!("for (int {counter} = 0; {counter} < (i2 & 3); {counter}++) {to} += 40;"),
                1 => format!("{to} = {from};"),
                2 => format!("s.mix({a} == {b} ? 1 : 0);"),
                3 => format!("s.mix(s.box == {from} ? 1 : 0);"),
                4 => format!("{{ s.box = {to}; s.mix(s.disturb()).mix(s.box == {from} ? 1 : 0); }}"),
                _ => format!("s.mix(100 / {from});"),
            };
            self.line(format!("{control} {action}"));
        }
        self.line(format!("s.mix((long) {a}); }}"));
    }

    /// A short stream, whose stages the optimizer follows one by one.
    fn stream(&mut self) {
        let mut text = format!("{{ int {0} = i1; j1 += java.util.Arrays.stream(ia, 0, n / 4)", self.fresh("t"));
        for _ in 0..self.below(4) {
            let stage = self.pick(&[".filter(x -> x > @)", ".map(x -> x * 3 + @)", ".map(s.operator)", ".skip(1)"]);
            text += &stage.replace('@', &format!("t{}", self.names));
        }
        let end = self.word("sum() count() boxed().mapToLong(x->x).sum() max().orElse(1)");
        self.line(format!("{text}.{end}; }}"));
    }

    fn switch(&mut self, depth: usize) {
        let (selector, step) = (self.expression(Int, 1, Anywhere), self.pick(&[1, 1, 2, 1000, -715_827_882]));
        self.line(format!("switch ({selector} % 4 * {step}) {{"));
        for case in -1..1 + self.below(4) as i32 {
            self.line(format!("case {}:", case * step));
            self.statement(depth - 1);
            if !self.one_in(4) {
                self.line("break;");
            }
        }
        self.line("default:");
        self.statement(0);
        self.line("}");
    }

    /// The head of a loop over all or some of the arrays' indices.
    fn array_loop_head(&mut self, k: &str) -> String {
        let (start, end) = (
            self.word("0 0 0 1 1 3 s.offset"),
            self.pick(&["n", "n", "n - 4", "n - 4", "ia.length - 5", "n + s.offset"]),
        );
        match self.below(10) {
            0 => format!("for (int {k} = {end} - 1; {k} >= {start}; {k}--)"),
            1 => format!("for (int {k} = {start}; {k} <= {end} - 1; {k} += {})", 1 + self.below(4)),
            _ => format!("for (int {k} = {start}; {k} < {end}; {k}++)"),
        }
    }

    fn counted_loop(&mut self, depth: usize) {
        let (k, stride, near) = (self.fresh("k"), 1 + self.below(5), self.variable(Int));
        // The two loops at the edge of the int range wrap around for some limits, so they count their trips.
        let fuse = format!("if (++{k}trips > 40) break;");
        let (trips, head) = match self.below(12) {
            0 => (
                40,
                format!(
                    "for (int {k} = Integer.MAX_VALUE - 30, {k}trips = 0, {k}end = Integer.MAX_VALUE - ({near} & 7); {k} <= {k}end; {k} += {stride}) {{ {fuse}"
                ),
            ),
            1 => (
                40,
                format!(
                    "for (int {k} = Integer.MIN_VALUE + 30, {k}trips = 0, {k}end = Integer.MIN_VALUE + ({near} & 7); {k} > {k}end; {k} -= {stride}) {{ {fuse}"
                ),
            ),
            2 => (
                30,
                format!(
                    "for (int {k} = Integer.MAX_VALUE - 30 - ({near} & 3); {k} < Integer.MAX_VALUE - {stride}; {k} += {stride}) {{"
                ),
            ),
            3 => (
                LENGTH,
                format!("for (long {k}long = 0; {k}long < n; {k}long += {stride}) {{ int {k} = (int) {k}long;"),
            ),
            4 => (LENGTH, format!("for (int {k}element : ia) {{ int {k} = {k}element & 7;")),
            5 => (16, format!("for (int {k} = {near} & 15; {k}-- != 0; ) {{")),
            6 => (8, format!("for (int {k} = 0; {k} < {}; {k}++) {{", self.below(9))),
            7 => (8, format!("for (int {k} = 1; {k} < n; {k} <<= 1) {{")),
            _ => (LENGTH, self.array_loop_head(&k) + " {"),
        };
        self.line(format!("L{k}: {head}"));
        self.counters.push(k);
        self.repeats *= trips;
        self.block(String::new(), depth);
        self.repeats /= trips;
        self.counters.pop();
        self.line("}");
    }

    /// A loop of element-wise stores and reductions, perhaps under conditions or with an early exit.
    fn element_loop(&mut self) {
        let (k, usual) = (self.fresh("k"), self.any_type());
        let head = self.array_loop_head(&k);
        self.line(head + " {");
        for _ in 0..self.pick(&[1, 1, 1, 2, 3]) {
            let of = if self.one_in(4) { self.any_type() } else { usual };
            let depth = self.below(3);
            let (value, sum) = (self.expression(of, depth, Element(&k)), self.variable(of));
            let guard = if self.one_in(4) { format!("if {} ", self.condition(0, Element(&k))) } else { String::new() };
            let statement = match self.below(12) {
                0 | 1 => format!("{sum} {} {value};", self.operator(of)),
                2 => format!("{sum} = ({}) Math.{}({sum}, {value});", of.name(), self.word("min max")),
                3 => format!("{sum} = ({}) ({sum} * 31 + {value});", of.name()),
                4 if !guard.is_empty() => format!("{{ i1 = {k}; break; }}"),
                5 if self.one_in(2) => format!("s.shapes[{k} & 7] = o1;"),
                _ => format!("{} {} {value};", self.element(of, &k), self.operator(of)),
            };
            self.line(guard + &statement);
        }
        self.line("}");
    }
}
