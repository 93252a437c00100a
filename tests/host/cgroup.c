/* Each test creates fake cgroup files in a private mount namespace. */
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pools.h"

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    CHECK(file);
    fputs(text, file);
    CHECK_EQ(fclose(file), 0);
}

static void make_directory(const char *path) { CHECK_EQ(mkdir(path, 0755), 0); }

static void map_to_root(const char *map, unsigned id) {
    char line[32];
    snprintf(line, sizeof line, "0 %u 1", id);
    write_file(map, line);
}

static void hide_proc_and_cgroups(void) {
    unsigned user = geteuid(), group = getegid();
    if (unshare(CLONE_NEWNS | (user ? CLONE_NEWUSER : 0)) != 0 ||
        mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        test_skip("a private mount namespace is not permitted");
    if (user) {
        write_file("/proc/self/setgroups", "deny");
        map_to_root("/proc/self/uid_map", user);
        map_to_root("/proc/self/gid_map", group);
    }
    CHECK_EQ(mount("none", "/proc", "tmpfs", 0, NULL), 0);
    CHECK_EQ(mount("none", "/sys/fs/cgroup", "tmpfs", 0, NULL), 0);
}

static void fake_cgroup_membership(const char *cgroup, const char *mountinfo) {
    get_allowed_cpu(1); /* skips the test on one CPU, where a quota has no effect */
    hide_proc_and_cgroups();
    make_directory("/proc/self");
    write_file("/proc/self/cgroup", cgroup);
    write_file("/proc/self/mountinfo", mountinfo);
}

static void fake_cgroup_v2(const char *parent_quota, const char *own_quota) {
    fake_cgroup_membership("0::/pod/app\n",
                           "30 20 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
    make_directory("/sys/fs/cgroup/pod");
    make_directory("/sys/fs/cgroup/pod/app");
    write_file("/sys/fs/cgroup/cgroup.controllers", "cpu\n");
    write_file("/sys/fs/cgroup/pod/app/cgroup.controllers", "cpu\n");
    write_file("/sys/fs/cgroup/pod/cpu.max", parent_quota);
    write_file("/sys/fs/cgroup/pod/app/cpu.max", own_quota);
}

static void check_automatic_size(int32_t expected_threads) {
    bobbin_pool *pool = create_pool(make_default_config());
    CHECK_EQ(get_stats(pool).core_threads, expected_threads);
    CHECK_EQ(get_stats(pool).max_threads, expected_threads);
    check_concurrency(pool, expected_threads);
    verify_and_free_pool(pool);
}

static void check_automatic_size_equals_affinity(void) {
    cpu_set_t cpus = get_allowed_cpus();
    check_automatic_size(CPU_COUNT(&cpus));
}

TEST(quota_below_one_cpu_results_in_one_thread) {
    fake_cgroup_v2("max 100000\n", "20000 100000\n");
    check_automatic_size(1);
}

TEST(parent_quota_limits_automatic_size) {
    fake_cgroup_v2("50000 100000\n", "max 100000\n");
    check_automatic_size(1);
}

static void fake_cgroup_v1(const char *quota_us) {
    fake_cgroup_membership("1:cpu:/\n",
                           "30 20 0:26 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n");
    make_directory("/sys/fs/cgroup/cpu");
    write_file("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota_us);
    write_file("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
}

TEST(v1_quota_limits_automatic_size) {
    fake_cgroup_v1("20000\n");
    check_automatic_size(1);
}

TEST(fractional_quota_is_rounded_up) {
    fake_cgroup_v2("max 100000\n", "110000 100000\n");
    check_automatic_size(2);
}

TEST(fractional_v1_quota_is_rounded_up) {
    fake_cgroup_v1("110000\n");
    check_automatic_size(2);
}

TEST(quota_limits_automatic_size_with_cpus_list) {
    int32_t cpus[] = {get_allowed_cpu(0), get_allowed_cpu(1)};
    fake_cgroup_v2("max 100000\n", "100000 100000\n");
    bobbin_config config = make_default_config();
    config.cpus = cpus;
    config.cpu_count = COUNT_OF(cpus);
    bobbin_pool *pool = create_pool(config);
    CHECK_EQ(get_stats(pool).max_threads, 1);
    verify_and_free_pool(pool);
}

TEST(new_pool_reads_changed_quota) {
    fake_cgroup_v2("max 100000\n", "999900000 100000\n");
    check_automatic_size_equals_affinity();
    write_file("/sys/fs/cgroup/pod/app/cpu.max", "100000 100000\n");
    check_automatic_size(1);
}

TEST(malformed_quota_is_ignored) {
    fake_cgroup_v2("100000 0\n", "invalid\n");
    check_automatic_size_equals_affinity();
}

/* Without /proc and /sys, glibc's CPU count is the size of the affinity mask, which is not an upper
 * bound on CPU numbers. */
TEST(cpus_list_is_accepted_without_proc_and_sys) {
    int32_t cpu = get_allowed_cpu(1);
    pin_to_cpu(cpu);
    hide_proc_and_cgroups();
    CHECK_EQ(mount("none", "/sys", "tmpfs", 0, NULL), 0);
    bobbin_config config = make_default_config();
    config.cpus = &cpu;
    config.cpu_count = 1;
    run_on_new_pool(config, do_nothing, NULL);
}

TEST(automatic_size_equals_affinity_without_proc) {
    hide_proc_and_cgroups();
    check_automatic_size_equals_affinity();
}
