Entry = Struct.new(:account, :kind, :cents)

class Account
  include Comparable
  attr_reader :name, :balance, :entries

  def initialize(name)
    @name = name
    @balance = 0
    @entries = []
  end

  def post(entry)
    change = entry.kind == :credit ? entry.cents : -entry.cents
    raise ArgumentError, "overdrawn", [] if @balance + change < -150_000

    @entries << entry
    @balance += change
  end

  def <=>(other)
    [balance, name] <=> [other.balance, other.name]
  end
end

def report(seed, size)
  draw = ->(bound) { (seed = (seed * 48_271 + 11) % 2_147_483_647) % bound }
  lines = Array.new(size) { "acct#{draw.(size / 40)} #{%w[credit debit][draw.(2)]} #{draw.(900)}.#{10 + draw.(90)}" }
  accounts = Hash.new { |all, name| all[name] = Account.new(name) }
  refused = lines.count do |line|
    name, kind, units, cents = line.match(/\A(\w+) (\w+) (\d+)\.(\d+)\z/).captures
    accounts[name].post(Entry.new(name, kind.to_sym, units.to_i * 100 + cents.to_i))
    false
  rescue ArgumentError
    true
  end
  rows = accounts.values.sort.map do |account|
    swings = account.entries.each_cons(2).map { |a, b| (a.cents - b.cents).abs }
    kinds = account.entries.group_by(&:kind).transform_values(&:size)
    "#{account.name.upcase.ljust(10)} #{Rational(swings.sum, swings.size + 1)} #{kinds}"
  end
  "#{refused} #{rows.join(';')}"
end
