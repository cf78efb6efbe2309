fn main() {
    jvm::main()
}
