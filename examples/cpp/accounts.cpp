// Applies a stream of transactions in order for each account, and to different accounts in
// parallel. Each account has a strand and no mutex. An overdraft is declined, so the final balances
// depend on the order; the program compares them with a sequential run.
#include <bobbin.hpp>
#include <cstdio>
#include <map>
#include <random>

struct account {
    long balance = 0;

    void apply_transaction(long amount) {
        if (balance + amount >= 0) balance += amount;
    }
};

int main() {
    constexpr int account_count = 100, transaction_count = 100'000;
    std::map<int, account> accounts, expected_accounts;
    bobbin::thread_pool pool;
    std::map<int, bobbin::strand> strands;

    std::mt19937 generator(1);
    std::uniform_int_distribution<int> account_ids(1, account_count), amounts(-100, 100);
    for (int i = 0; i < transaction_count; ++i) {
        const int id = account_ids(generator), amount = amounts(generator);
        // Only this thread accesses the maps. Only the strand's tasks access the account.
        bobbin::strand& strand = strands.try_emplace(id, pool).first->second;
        strand.execute([target = &accounts[id], amount] { target->apply_transaction(amount); });
        expected_accounts[id].apply_transaction(amount);
    }
    pool.wait_idle();

    int match_count = 0;
    for (const auto& [id, expected] : expected_accounts) {
        match_count += accounts[id].balance == expected.balance;
    }
    std::printf("%d of %d balances match a sequential run\n", match_count, account_count);
    return match_count == account_count ? 0 : 1;
}
