/* Gathering, on directory trees laid out like real machines. */
#include "base/text.h"
#include "doctor/facts.h"
#include "doctor/gather.h"
#include "doctor/tree.h"
#include "tests/support/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CARD "/sys/bus/pci/devices/0000:0c:00.0"
#define KFD_NODES "/sys/devices/virtual/kfd/kfd/topology/nodes"
#define NOBODY 65534

static char root[64];
static struct snapshot snapshot;

static struct path make_parents(const char *path)
{
    struct path whole = path_of("%s%s", root, path);
    for (char *slash = whole.text + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(whole.text, 0755);
        *slash = '/';
    }
    return whole;
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(make_parents(path).text, "w");
    require(file);
    fputs(text, file);
    fclose(file);
}

static void put_link(const char *path, const char *target)
{
    require(symlink(target, make_parents(path).text) == 0);
}

static void put_rx_580(void)
{
    put(CARD "/class", "0x030000\n");
    put(CARD "/vendor", "0x1002\n");
    put(CARD "/device", "0x67df\n");
    put(CARD "/revision", "0xe7\n");
    put(CARD "/drm/renderD129/dev", "226:129\n");
    put_link(CARD "/driver", "../../../bus/pci/drivers/amdgpu");
}

static struct icd_facts *add_icd(const char *file, const char *library, enum icd_state state)
{
    struct icd_facts *facts = &snapshot.icds[snapshot.icd_count++];
    STORE(facts->icd.file, file);
    STORE(facts->icd.library, library);
    facts->icd.state = state;
    put(file, library);
    return facts;
}

static int make_root(void **state)
{
    (void)state;
    memset(&snapshot, 0, sizeof snapshot);
    STORE(root, "/tmp/clinfer-test-XXXXXX");
    return mkdtemp(root) && chmod(root, 0755) == 0 ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void an_empty_tree_gives_no_facts(void **state)
{
    (void)state;
    gather_system(root, &snapshot);
    gather_software(root, &snapshot);
    assert_int_equal(snapshot.gpu_count + snapshot.unread_count + snapshot.log_count, 0);
    assert_string_equal(snapshot.system.id, "");
    assert_string_equal(snapshot.software.mesa, "");
    assert_false(snapshot.system.kernel_log_read || snapshot.loader.has_unversioned_name);
    assert_true(node_is(&snapshot, "/dev/kfd", NODE_MISSING));
}

static void a_fedora_container_with_an_rx_580(void **state)
{
    (void)state;
    put("/usr/lib/os-release",
        "VERSION_ID=42\nPLATFORM_ID=x\nID=fedora\nPRETTY_NAME=\"Fedora 42\"\n");
    put("/proc/sys/kernel/osrelease", "6.14.0-63.fc42.x86_64\n");
    put("/run/.containerenv", "");
    put("/sys/fs/selinux/enforce", "1");
    put_rx_580();
    put("/usr/share/libdrm/amdgpu.ids",
        "67DF,\tE7,\tAMD Radeon RX 580 Series\n67DF,\tEF,\tRX 570\n");
    put(KFD_NODES "/0/properties", "simd_count 0\nlocation_id 0\ndomain 0\n");
    put(KFD_NODES "/1/properties", "simd_count 144\nlocation_id 3072\ndomain 0\n");
    put("/dev/dri/renderD129", "");
    put("/dev/kmsg", "6,1,5,-;amdgpu: ring gfx uses VM inv eng 0\n"
                     "3,2,9,-;kfd: skipped device 1002:67df, PCI rejects atomics\n");
    gather_system(root, &snapshot);
    assert_string_equal(snapshot.system.name, "Fedora 42");
    assert_string_equal(snapshot.system.id, "fedora");
    assert_string_equal(snapshot.system.kernel, "6.14.0-63.fc42.x86_64");
    assert_int_equal(snapshot.system.sandbox, SANDBOX_PODMAN);
    assert_true(snapshot.system.selinux_enforcing);
    assert_int_equal(snapshot.gpu_count, 1);
    assert_string_equal(snapshot.gpus[0].name, "AMD Radeon RX 580 Series");
    assert_string_equal(snapshot.gpus[0].pci.kernel_driver, "amdgpu");
    assert_true(snapshot.gpus[0].in_kfd);
    assert_true(node_is(&snapshot, "/dev/dri/renderD129", NODE_OPENS));
    assert_int_equal(snapshot.log_count, 1);
    assert_string_equal(snapshot.log[0].text, "kfd: skipped device 1002:67df, PCI rejects atomics");
}

static void nodes_that_this_user_may_not_open(void **state)
{
    (void)state;
    put_rx_580();
    put(KFD_NODES "/0/properties", "location_id 0\n");
    const char *const paths[] = {"/dev/dri/renderD129", "/dev/kfd"};
    for (size_t i = 0; i < 2; i++) {
        put(paths[i], "");
        require(chmod(path_of("%s%s", root, paths[i]).text, 0400) == 0);
    }
    bool is_root = geteuid() == 0;
    require(!is_root || seteuid(NOBODY) == 0);
    gather_system(root, &snapshot);
    require(!is_root || seteuid(0) == 0);
    for (size_t i = 0; i < 2; i++) {
        const struct node_facts *node = find_node(&snapshot, paths[i]);
        require(node);
        assert_int_equal(node->state, NODE_DENIED);
        assert_int_equal(node->mode, 0400);
        assert_false(node->mode_allows);
    }
    assert_true(snapshot.system.has_kfd_topology && !snapshot.gpus[0].in_kfd);
}

static void versions_from_dpkg_and_the_linkers_blind_spots(void **state)
{
    (void)state;
    put("/var/lib/dpkg/status",
        "Package: mesa-opencl-icd\nStatus: deinstall ok config-files\nVersion: 25.0.7-2\n\n"
        "Package: intel-opencl-icd\nStatus: install ok installed\nVersion: 1:24.39.31294.12-1\n\n");
    put("/opt/rocm-6.3.3/lib/opencl/libamdocl64.so", "");
    put("/usr/lib/clc/gfx906-amdgcn-mesa-mesa3d.bc", "");
    put("/usr/lib/clc/polaris10-amdgcn-mesa-mesa3d.bc", "");
    const struct icd_facts *rocm =
        add_icd("/etc/OpenCL/vendors/amd.icd", "libamdocl64.so", ICD_LOAD_FAILED);
    gather_software(root, &snapshot);
    assert_true(snapshot.software.mesa_removed);
    assert_string_equal(snapshot.software.mesa, "");
    assert_string_equal(snapshot.software.intel, "24.39.31294.12");
    assert_string_equal(rocm->found_at, "/opt/rocm-6.3.3/lib/opencl/libamdocl64.so");
    assert_string_equal(snapshot.software.libclc_targets, " gfx906 polaris10 ");
    assert_false(snapshot.software.has_libclc_spirv);
}

static void versions_from_pacman_and_nvidia(void **state)
{
    (void)state;
    put("/var/lib/pacman/local/mesa-1:25.2.1-4/desc", "");
    put("/var/lib/pacman/local/mesa-utils-9.0.0-5/desc", "");
    put("/var/lib/pacman/local/rocm-opencl-runtime-6.4.3-1/desc", "");
    put("/proc/driver/nvidia/version",
        "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  "
        "570.86.15  Release Build\nGCC version:  gcc version 14.2.1\n");
    put("/usr/lib/libnvidia-opencl.so.575.51.02", "");
    put_link("/usr/lib/libnvidia-opencl.so.1", "libnvidia-opencl.so.575.51.02");
    gather_software(root, &snapshot);
    assert_string_equal(snapshot.software.mesa, "25.2.1");
    assert_string_equal(snapshot.software.rocm, "6.4.3");
    assert_string_equal(snapshot.software.nvidia_module, "570.86.15");
    assert_string_equal(snapshot.software.nvidia_library, "575.51.02");
}

static void files_that_the_loader_does_not_read(void **state)
{
    (void)state;
    STORE(snapshot.loader.loader.vendor_directory, "/etc/OpenCL/vendors");
    STORE(add_icd("/etc/OpenCL/vendors/amd.icd", "libamdocl64.so", ICD_WORKS)->icd.path,
          "/opt/rocm-5.7.1/lib/libamdocl64.so");
    put("/etc/OpenCL/vendors/nvidia.icd.txt", "libnvidia-opencl.so.1\n");
    put("/etc/OpenCL/vendors/mesa.icd.off", "libMesaOpenCL.so.1\n");
    put("/etc/OpenCL/vendors/README", "Each file names a\nlibrary.so\n");
    put("/usr/share/OpenCL/vendors/rusticl.icd", "libRusticlOpenCL.so.1\n");
    gather_software(root, &snapshot);
    assert_string_equal(snapshot.software.rocm, "5.7.1");
    assert_int_equal(snapshot.unread_count, 2);
    assert_string_equal(snapshot.unread[0].library, "libnvidia-opencl.so.1");
    assert_true(snapshot.unread[0].misnamed);
    assert_string_equal(snapshot.unread[1].file, "/usr/share/OpenCL/vendors/rusticl.icd");
    assert_false(snapshot.unread[1].misnamed);
}

#define IN_A_TREE(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_TREE(an_empty_tree_gives_no_facts),
        IN_A_TREE(a_fedora_container_with_an_rx_580),
        IN_A_TREE(nodes_that_this_user_may_not_open),
        IN_A_TREE(versions_from_dpkg_and_the_linkers_blind_spots),
        IN_A_TREE(versions_from_pacman_and_nvidia),
        IN_A_TREE(files_that_the_loader_does_not_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
