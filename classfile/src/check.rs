//! Format checking (JVMS 4.8): everything about a class file that needs no other class and no look at its bytecode.

use std::collections::HashSet;

use crate::access::*;
use crate::descriptor::field_length;
use crate::reader::{Parsed, Reader, malformed, records};
use crate::{Attributes, BasicType, ClassFile, Code, Constant, Member, Signature, field_types, mutf8};

fn is_unqualified_name(name: &[u8]) -> bool {
    !name.is_empty() && !name.iter().any(|byte| b".;[/".contains(byte))
}

fn is_method_name(name: &[u8]) -> bool {
    name == b"<init>" || name == b"<clinit>" || is_unqualified_name(name) && !name.iter().any(|b| b"<>".contains(b))
}

fn is_binary_name(name: &[u8]) -> bool {
    name.split(|&byte| byte == b'/').all(is_unqualified_name)
}

/// Names were Java identifiers before Java 5. What lies outside ASCII is let through.
fn is_old_name(name: &[u8]) -> bool {
    let is_legal = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$/".contains(byte) || !byte.is_ascii();
    name.starts_with(b"[") || name.starts_with(b"<") || name.iter().all(is_legal) && !name[0].is_ascii_digit()
}

fn is_field_descriptor(descriptor: &[u8]) -> bool {
    let dimensions = descriptor.iter().take_while(|&&byte| byte == b'[').count();
    field_length(descriptor) == Some(descriptor.len())
        && dimensions <= 255
        && (descriptor[dimensions] != b'L' || is_binary_name(&descriptor[dimensions + 1..descriptor.len() - 1]))
}

fn is_method_descriptor(descriptor: &[u8]) -> bool {
    let (parameters, result) = field_types(descriptor);
    descriptor.starts_with(b"(")
        && descriptor.get(1 + parameters.iter().map(|parameter| parameter.len()).sum::<usize>()) == Some(&b')')
        && parameters.iter().all(|parameter| is_field_descriptor(parameter))
        && (result == b"V" || is_field_descriptor(result))
}

fn require(is_legal: fn(&[u8]) -> bool, what: &str, text: &[u8]) -> Parsed<()> {
    if !is_legal(text) {
        malformed!("Illegal {what} \"{}\"", mutf8::to_string(text));
    }
    Ok(())
}

/// Where an attribute stands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Class,
    Field,
    Method,
    Code,
    Component,
}

impl<'a> ClassFile<'a> {
    /// Whether `name` could be that of a class or an array class.
    pub fn is_class_name(name: &[u8]) -> bool {
        if name.starts_with(b"[") { is_field_descriptor(name) } else { is_binary_name(name) }
    }

    /// After this, no accessor panics on an index taken from the file's structure.
    pub fn check(&self) -> Parsed<()> {
        (1..self.pool.count()).try_for_each(|index| self.check_links(index))?;
        (1..self.pool.count()).try_for_each(|index| self.check_constant(index))?;
        self.check_class()?;
        let mut seen = HashSet::new();
        for (members, what) in [(&self.fields, "field"), (&self.methods, "method")] {
            for member in members {
                let (name, descriptor) = (self.text(member.name)?, self.text(member.descriptor)?);
                if what == "field" {
                    self.check_field(member, name, descriptor)?;
                } else {
                    self.check_method(member, name, descriptor)?;
                }
                if !seen.insert((name, descriptor)) {
                    let (name, descriptor) = (mutf8::to_string(name), mutf8::to_string(descriptor));
                    malformed!("Duplicate {what} name \"{name}\" with signature \"{descriptor}\"");
                }
            }
        }
        if self.major < 49 {
            self.check_old_names()?;
        }
        self.check_attributes(self.attributes, Place::Class)?;
        self.check_bootstraps()
    }

    /// The names have passed the later rules, so none is empty.
    fn check_old_names(&self) -> Parsed<()> {
        let named = (1..self.pool.count()).filter_map(|index| match self.pool.get(index) {
            Constant::Class(name) => Some(self.pool.utf8(name)),
            Constant::Field { .. } | Constant::Method { .. } => Some(self.pool.name_and_type(index).0),
            _ => None,
        });
        let declared = self.fields.iter().chain(&self.methods).map(|member| self.pool.utf8(member.name));
        named.chain(declared).try_for_each(|name| require(is_old_name, "name", name))
    }

    fn expect(&self, index: u16, tags: &[u8]) -> Parsed<()> {
        if !tags.contains(&self.pool.tag(index)) {
            malformed!("Invalid constant pool index {index}");
        }
        Ok(())
    }

    fn text(&self, index: u16) -> Parsed<&'a [u8]> {
        self.expect(index, &[1]).map(|()| self.pool.utf8(index))
    }

    fn check_links(&self, index: u16) -> Parsed<()> {
        let tag = self.pool.tag(index);
        if tag > 18 || (tag >= 15 && self.major < if tag == 17 { 55 } else { 51 }) {
            malformed!("Class file version does not support constant tag {tag}");
        }
        match self.pool.get(index) {
            Constant::Utf8(text) if !mutf8::is_valid(text, self.major < 48) => {
                malformed!("Illegal UTF8 string in constant pool")
            }
            Constant::Class(text) | Constant::String(text) | Constant::MethodType(text) => self.expect(text, &[1]),
            Constant::Field { class, name_and_type } | Constant::Method { class, name_and_type, .. } => {
                self.expect(class, &[7]).and(self.expect(name_and_type, &[12]))
            }
            Constant::NameAndType { name, descriptor } => self.expect(name, &[1]).and(self.expect(descriptor, &[1])),
            Constant::Dynamic { name_and_type, .. } | Constant::InvokeDynamic { name_and_type, .. } => {
                self.expect(name_and_type, &[12])
            }
            Constant::MethodHandle { kind, member } => match kind {
                1..=4 => self.expect(member, &[9]),
                6 | 7 if self.major >= 52 => self.expect(member, &[10, 11]),
                5..=8 => self.expect(member, &[10]),
                9 => self.expect(member, &[11]),
                _ => malformed!("Bad method handle kind at constant pool index {index}"),
            },
            _ => Ok(()),
        }
    }

    fn check_constant(&self, index: u16) -> Parsed<()> {
        match self.pool.get(index) {
            Constant::Class(name) => require(Self::is_class_name, "class name", self.pool.utf8(name)),
            Constant::MethodType(text) => require(is_method_descriptor, "method signature", self.pool.utf8(text)),
            Constant::Field { .. } | Constant::Dynamic { .. } => {
                let (name, descriptor) = self.pool.name_and_type(index);
                require(is_unqualified_name, "field name", name)?;
                require(is_field_descriptor, "field signature", descriptor)
            }
            Constant::Method { .. } | Constant::InvokeDynamic { .. } => {
                let (name, descriptor) = self.pool.name_and_type(index);
                require(|name| is_method_name(name) && name != b"<clinit>", "method name", name)?;
                self.check_signature(name, descriptor, false).map(drop)
            }
            Constant::MethodHandle { kind: kind @ 5.., member } => {
                if (kind == 8) != (self.pool.name_and_type(member).0 == b"<init>") {
                    malformed!("Bad method name at constant pool index {member}");
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Returns the slots that the arguments fill.
    fn check_signature(&self, name: &[u8], descriptor: &[u8], has_receiver: bool) -> Parsed<u32> {
        require(is_method_descriptor, "method signature", descriptor)?;
        let signature = Signature::new(descriptor, has_receiver);
        if name.starts_with(b"<") && signature.result != BasicType::Void
            || name == b"<clinit>" && self.major >= 51 && descriptor != b"()V"
        {
            require(|_| false, "method signature", descriptor)?;
        }
        if signature.slots() > 255 {
            malformed!("Too many arguments in method signature");
        }
        Ok(signature.slots())
    }

    fn check_class_flags(&self, flags: u16) -> Parsed<()> {
        let has = |any| flags & any != 0;
        let is_abstract = has(ABSTRACT) || has(INTERFACE) && self.major < 50;
        let modern = self.major >= 49;
        if is_abstract && has(FINAL)
            || has(INTERFACE) && (!is_abstract || modern && has(SUPER | ENUM))
            || !has(INTERFACE) && modern && has(ANNOTATION)
        {
            malformed!("Illegal class modifiers {flags:#x}");
        }
        Ok(())
    }

    fn check_class(&self) -> Parsed<()> {
        self.check_class_flags(self.flags)?;
        if self.is_value_class() && self.flags & (FINAL | ABSTRACT) == 0 {
            malformed!("Illegal class modifiers {:#x}: a value class must be final or abstract", self.flags);
        }
        let name = |index| {
            self.expect(index, &[7])?;
            require(is_binary_name, "class name", self.pool.class_name(index)).map(|()| self.pool.class_name(index))
        };
        let is_root = name(self.this_class)? == b"java/lang/Object" && self.super_class == 0;
        if !is_root && name(self.super_class)? != b"java/lang/Object" && self.flags & INTERFACE != 0 {
            malformed!("Interfaces must have java.lang.Object as superclass");
        }
        let mut seen = HashSet::new();
        for interface in self.interfaces() {
            if !seen.insert(name(interface)?) {
                malformed!("Duplicate interface name \"{}\"", mutf8::to_string(name(interface)?));
            }
        }
        Ok(())
    }

    fn check_field(&self, field: &Member<'a>, name: &[u8], descriptor: &[u8]) -> Parsed<()> {
        require(is_unqualified_name, "field name", name)?;
        require(is_field_descriptor, "field signature", descriptor)?;
        let flags = field.flags & OF_FIELD;
        let legal = if self.flags & INTERFACE != 0 {
            flags & !(SYNTHETIC | if self.major < 49 { ENUM } else { 0 }) == PUBLIC | STATIC | FINAL
        } else {
            (flags & 7).count_ones() <= 1 && flags & (FINAL | VOLATILE) != FINAL | VOLATILE
        };
        let is_fixed = flags & STATIC != 0 || field.flags & (FINAL | STRICT_INIT) == FINAL | STRICT_INIT;
        if !legal || self.is_value_class() && !is_fixed {
            malformed!("Illegal field modifiers {flags:#x}");
        }
        if flags & STATIC != 0
            && let Some(value) = field.attributes.find(&self.pool, "ConstantValue")
        {
            let tag = match descriptor {
                b"Ljava/lang/String;" => 8,
                b"F" => 4,
                b"J" => 5,
                b"D" => 6,
                [_] => 3,
                _ => malformed!("Bad type of field with a ConstantValue"),
            };
            if value.len() != 2 || self.pool.tag(Reader(value).u16()?) != tag {
                malformed!("Inconsistent constant value type");
            }
        }
        self.check_attributes(field.attributes, Place::Field)
    }

    fn check_method(&self, method: &Member<'a>, name: &[u8], descriptor: &[u8]) -> Parsed<()> {
        require(is_method_name, "method name", name)?;
        let flags = match name {
            b"<clinit>" if self.major >= 51 && method.flags & STATIC == 0 => {
                malformed!("Method <clinit> is not static")
            }
            b"<clinit>" => STATIC,
            _ if self.are_method_flags_legal(method.flags, name == b"<init>") => method.flags,
            _ => malformed!("Method {} has illegal modifiers {:#x}", mutf8::to_string(name), method.flags),
        };
        let slots = self.check_signature(name, descriptor, flags & STATIC == 0)?;
        match (method.attributes.find(&self.pool, "Code"), flags & (NATIVE | ABSTRACT) != 0) {
            (Some(_), true) => malformed!("Code attribute in native or abstract methods"),
            (None, false) => malformed!("Absent Code attribute in method that is not native or abstract"),
            (Some(body), false) => self.check_code(Code::parse(body)?, slots)?,
            (None, true) => {}
        }
        self.check_attributes(method.attributes, Place::Method)
    }

    fn are_method_flags_legal(&self, flags: u16, is_constructor: bool) -> bool {
        let has = |any| flags & any != 0;
        let strict = if (49..61).contains(&self.major) { STRICT } else { 0 };
        if self.flags & INTERFACE != 0 {
            return !is_constructor
                && match self.major {
                    52.. => {
                        has(PUBLIC) != has(PRIVATE)
                            && !has(NATIVE | PROTECTED | FINAL | SYNCHRONIZED)
                            && !(has(ABSTRACT) && has(PRIVATE | STATIC | strict))
                    }
                    49.. => flags & OF_METHOD & !(BRIDGE | VARARGS | SYNTHETIC) == PUBLIC | ABSTRACT,
                    _ => has(PUBLIC) && has(ABSTRACT) && !has(STATIC | FINAL | NATIVE),
                };
        }
        let modern = |flag| if self.major >= 49 { flag } else { 0 };
        (flags & 7).count_ones() <= 1
            && !(is_constructor && has(STATIC | FINAL | SYNCHRONIZED | NATIVE | ABSTRACT | modern(BRIDGE)))
            && !(self.is_value_class() && has(SYNCHRONIZED) && !has(STATIC))
            && !(has(ABSTRACT) && has(FINAL | NATIVE | PRIVATE | STATIC | strict | modern(SYNCHRONIZED)))
    }

    fn check_code(&self, code: Code<'a>, argument_slots: u32) -> Parsed<()> {
        let length = code.bytes.len() as u32;
        if argument_slots > code.max_locals.into() {
            malformed!("Arguments can't fit into locals");
        }
        for handler in code.handlers() {
            if handler.start >= handler.end || handler.end > length || handler.target >= length {
                malformed!("Illegal exception table range");
            }
            self.expect_optional(handler.catch_type, 7)?;
        }
        self.check_attributes(code.attributes, Place::Code)?;
        if code.lines(&self.pool).any(|[start, _]| u32::from(start) >= length) {
            malformed!("Invalid pc in LineNumberTable");
        }
        let entries = |table| code.attributes.all(&self.pool, table).flat_map(|body| records::<5>(&body[2..]));
        let mut variables = HashSet::new();
        for entry @ [start, size, name, descriptor, slot] in entries("LocalVariableTable") {
            require(is_field_descriptor, "field signature", self.text(descriptor)?)?;
            self.check_variable(&code, entry)?;
            if !variables.insert([start, size, name, slot]) && self.major >= 49 {
                malformed!("Duplicated LocalVariableTable attribute entry");
            }
        }
        for entry @ [start, size, name, _, slot] in
            (self.major >= 49).then(|| entries("LocalVariableTypeTable")).into_iter().flatten()
        {
            self.check_variable(&code, entry)?;
            if !variables.is_empty() && !variables.contains(&[start, size, name, slot]) {
                malformed!("A LocalVariableTypeTable entry matches none of LocalVariableTable");
            }
        }
        Ok(())
    }

    fn check_variable(&self, code: &Code, [start, size, name, descriptor, slot]: [u16; 5]) -> Parsed<()> {
        require(is_unqualified_name, "field name", self.text(name)?)?;
        let is_wide = matches!(self.text(descriptor)?, b"J" | b"D");
        let (start, end) = (usize::from(start), usize::from(start) + usize::from(size));
        if start >= code.bytes.len() || end > code.bytes.len() || slot >= code.max_locals.saturating_sub(is_wide.into())
        {
            malformed!("Invalid entry in a table of local variables");
        }
        Ok(())
    }

    fn expect_optional(&self, index: u16, tag: u8) -> Parsed<()> {
        if index == 0 { Ok(()) } else { self.expect(index, &[tag]) }
    }

    fn check_attributes(&self, attributes: Attributes<'a>, place: Place) -> Parsed<()> {
        let mut seen = HashSet::new();
        for (name, body) in attributes.iter() {
            let name = self.text(name)?;
            let mut reader = Reader(body);
            let Some(repeats) = self.check_attribute(name, &mut reader, place)? else { continue };
            if !reader.0.is_empty() {
                malformed!("Wrong {} attribute length {}", mutf8::to_string(name), body.len());
            }
            if !repeats && !seen.insert(name) {
                malformed!("Multiple '{}' attributes", mutf8::to_string(name));
            }
        }
        if seen.contains(&b"NestHost"[..]) && seen.contains(&b"NestMembers"[..]) {
            malformed!("Conflicting NestMembers and NestHost attributes");
        }
        Ok(())
    }

    /// Reads one attribute. Returns whether it may repeat, or `None` if it has no meaning in this place and version.
    fn check_attribute(&self, name: &[u8], reader: &mut Reader<'a>, place: Place) -> Parsed<Option<bool>> {
        let classes = |reader: &mut Reader| records(reader.table(2)?).try_for_each(|[class]| self.expect(class, &[7]));
        match (name, place, self.major) {
            (b"SourceFile", Place::Class, _) => self.expect(reader.u16()?, &[1])?,
            (b"Signature", _, 49..) if place != Place::Code => self.expect(reader.u16()?, &[1])?,
            (b"NestHost", Place::Class, 55..) => self.expect(reader.u16()?, &[7])?,
            (b"PermittedSubclasses", Place::Class, 61..) if self.flags & FINAL != 0 => {
                malformed!("PermittedSubclasses attribute in final class")
            }
            (b"NestMembers", Place::Class, 55..)
            | (b"PermittedSubclasses", Place::Class, 61..)
            | (b"Exceptions", Place::Method, _) => classes(reader)?,
            (b"EnclosingMethod", Place::Class, 49..) => {
                self.expect(reader.u16()?, &[7]).and(self.expect_optional(reader.u16()?, 12))?
            }
            (b"InnerClasses", Place::Class, _) => {
                for [inner, outer, name, flags] in records(reader.table(8)?) {
                    self.check_class_flags(flags)?;
                    self.expect(inner, &[7]).and(self.expect_optional(outer, 7)).and(self.expect_optional(name, 1))?;
                    if inner == outer {
                        malformed!("Class is both outer and inner class");
                    }
                }
            }
            (b"Record", Place::Class, 60..) => {
                for component in self.attributes.record_components(&self.pool)?.unwrap_or_default() {
                    require(is_unqualified_name, "field name", self.text(component.name)?)?;
                    require(is_field_descriptor, "field signature", self.text(component.descriptor)?)?;
                    self.check_attributes(component.attributes, Place::Component)?;
                }
                reader.0 = &[];
            }
            (b"LoadableDescriptors", Place::Class, _) if self.knows_values() => {
                for [descriptor] in records(reader.table(2)?) {
                    require(is_field_descriptor, "field signature", self.text(descriptor)?)?;
                }
            }
            (b"MethodParameters", Place::Method, _) => {
                let count = reader.u8()?;
                reader.take(4 * usize::from(count))?;
            }
            (b"LineNumberTable", Place::Code, _) => return reader.table(4).map(|_| Some(true)),
            (b"LocalVariableTable", Place::Code, _) | (b"LocalVariableTypeTable", Place::Code, 49..) => {
                return reader.table(10).map(|_| Some(true));
            }
            (b"Synthetic" | b"Deprecated", Place::Class | Place::Field | Place::Method, _) => return Ok(Some(true)),
            (b"Code", Place::Method, _)
            | (b"StackMapTable", Place::Code, 50..)
            | (b"BootstrapMethods", Place::Class, 51..)
            | (b"RuntimeVisibleAnnotations", _, 49..) => reader.0 = &[],
            _ => return Ok(None),
        }
        Ok(Some(false))
    }

    fn check_bootstraps(&self) -> Parsed<()> {
        let bootstraps = if self.major >= 51 { self.attributes.bootstraps(&self.pool)? } else { Vec::new() };
        for bootstrap in &bootstraps {
            self.expect(bootstrap.method_handle, &[15])?;
            bootstrap.arguments().try_for_each(|index| self.expect(index, &[3, 4, 5, 6, 7, 8, 15, 16, 17]))?;
        }
        for index in 1..self.pool.count() {
            if let Constant::Dynamic { bootstrap, .. } | Constant::InvokeDynamic { bootstrap, .. } =
                self.pool.get(index)
                && usize::from(bootstrap) >= bootstraps.len()
            {
                malformed!("Missing bootstrap method {bootstrap}");
            }
        }
        Ok(())
    }
}
