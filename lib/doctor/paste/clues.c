/* What people and programs say happens, and where. Each clause is read alone, so that "it works as
 * root, but not as me" is not taken for a failure as root. */
#include "doctor/messages.h"
#include "doctor/paste/readers.h"

#include <stdlib.h>
#include <string.h>

#define BAD                                                                                        \
    " not |n't | no |cannot|fail|nothing|neither| 0 | zero |empty|never|unable|error|crash|"       \
    "segfault| none|missing|unavailable|stopped|broke|vanish|disappear| gone| lost |refus|reject|" \
    "ignor| nor |absent|without success| dies | lacks "
#define GOOD                                                                                       \
    " work| list| show| sees | see | saw | find| found|detect| fine|report|appear|succe|visible|"  \
    "recogni| ok | is there|proper| runs |has devices| has opencl|normal|correct|enumerat|"        \
    " is well| it's there|has opencl| can use| uses the gpu| uses my| uses it|flawless|perfect| "  \
    "is good| picks up"
#define CURES " fix| help| solve| cure| resolved| restore| brings| back |" GOOD
#define LAYER                                                                                      \
    "rocm|mesa|kernel|driver|runtime|amdgpu| neo |pocl|llvm|libdrm|firmware| boot|opencl-|-opencl"
#define LOADS "load|dlopen|dllnotfound|unsatisfiedlink| open |not found|n't find|not find|missing"
#define CRASH "segfault|segmentation|crash|sigsegv|core dump|dumps core"
#define HANG                                                                                       \
    " hangs| hang | hung | hanging|freez| froze|s stuck|get stuck|got stuck|stuck at|stuck in|"    \
    "never return|never finish|stops responding|unresponsive|locks up| stalls|deadlock"
#define NO_HANG "! not hang|n't hang| no hang| i get stuck| i got stuck|'m stuck|am stuck"
#define SPEAKER " i | my | i've | i'm | me | we | our "
#define PAST "used to|before|worked|earlier|previous|at that point| until "
#define ROOT                                                                                       \
    " sudo | as root| root user| under root| for root| only root|superuser| root can| root sees|"  \
    "'m root|am root|user root|user=root|to root |root account|root shell|root priv|root "         \
    "perm|root rights"
#define SUBJECT "opencl|clinfo|gpu| card|device|platform|graphics|radeon|rocm|driver"
#define SEEING                                                                                     \
    " detect| list| see | sees | seen| find| found| recogni| show| visible| available|appear|"     \
    " offer|enumerat| pick| come up"
#define NOT_HAD                                                                                    \
    "!not installed|n't install|not install|uninstall|remov|purg| away |never| no rocm|without "   \
    "rocm| no opencl-| no intel-| no mesa-"
#define DRIVER_PACKAGE "opencl-icd|intel-opencl|rocm-opencl|opencl-nvidia|nvidia-opencl|opencl-mesa"

static const struct phrase {
    enum clue clue;
    const char *pattern;
} phrases[] = {
    {CLUE_ON_TOPIC, "opencl|clinfo"},
    {CLUE_NO_PLATFORM, "platform& 0 platform| zero platform| no platform| no opencl platform|"
                       "platforms: 0|platforms 0|any opencl platform|any platform| no ocl platform|"
                       "compatible platform found| 0 opencl platform| zero opencl platform|"
                       "could not get platforms| none of |platforms is 0|platforms is zero|"
                       "platform list is empty|empty list&!matching| null "},
    {CLUE_NO_PLATFORM, " 1001 &error|code"},
    {CLUE_NO_PLATFORM, "platform_not_found"},
    {CLUE_NO_GPU, " no usable gpu| no devices found/left| no suitable devices| no opencl dev|"
                  " no opencl gpu| no opencl-capable| no opencl capable| no gpu found|"
                  "opencl not supported|unsupported gpu processing mode| no compatible gpu|"
                  " no supported gpu| no opencl &!platform #"},
    {CLUE_NO_GPU,
     SUBJECT "& 0 device| zero device| no device| no gpu| no card|devices is zero|"
             "devices is 0|count is 0|count is zero|"
             "only the cpu|only cpu|only my cpu|only lists the cpu|"
             "only shows the cpu|greyed out|grayed out|vanish|disappear|unavailable| is gone|"
             "is missing from|is absent&!no devices found for|no devices found in|/dev/|"
             "possibly no gpu|feature|platform #| on platform "},
    {CLUE_NO_GPU,
     SUBJECT "& not |n't |cannot|unable to|fails to|no longer|never |nothing|neither&" SEEING
             "&!.so|.h |.h:|.icd|header|library|/dev/|file|firmware| bar |package|command"},
    {CLUE_ONE_OF_TWO, " just one | only one | only 1 | only the first &" SEEING
                      "&clinfo|opencl|gpu| card&!platform| have | has "},
    {CLUE_ONE_OF_TWO, "second card|second gpu|other card|other gpu|one of them& not |n't &" SEEING},
    {CLUE_FOUND_AGAIN,
     " detect| recogni| is found| is listed& back | again | now &!" BAD "|" ROOT
     "| only | cpu|lspci|vulkan|rocm-smi|nvidia-smi|rocminfo|restart|reboot| when | if | once | "
     "until | after | how | to get |downgrad|revert|roll|going back|went back|older|previous"},
    {CLUE_DRIVER_CURRENT,
     " latest | newest | recent |up to date|up-to-date&runtime|driver|rocm|opencl-&!kernel|" BAD},
    {CLUE_CRASHES,
     "clinfo|clgetplatformids|clgetdeviceids|every opencl|any opencl|all opencl&" CRASH
     "| abort| dies&! not crash|n't crash"},
    {CLUE_SEGFAULT, CRASH "&! not crash|n't crash|abort"},
    {CLUE_IN_LLVM, " in llvm::|libllvm&0x"},
    {CLUE_USES_OPENGL, "opengl|glut|glfw|_dri.so|libgallium"},
    {CLUE_EMPTY_PLATFORM, "platform&with 0 device|with no device|without device|without a device|"
                          "without any device|with zero device|empty platform"},
    {CLUE_CRASHES, " in clgetplatformids | in clicdgetplatformidskhr "},
    {CLUE_HANGS,
     "clinfo|clgetplatformids|clgetdeviceids|rocminfo& hang| hung|freez|stuck|never return|"
     "never finish|never end|never exit|forever|d state|locks up&! not hang|n't hang"},
    {CLUE_STALLS, HANG "&no message|no output|without output|any output|nothing|import|at start|"
                       "on start|initiali|at launch|on launch|ctrl&" NO_HANG},
    {CLUE_FAILS_AT_WORK, HANG "&" NO_HANG},
    {CLUE_FAILS_AT_WORK,
     "crash|segfault| slow|freez| hangs|artifact|artefact|glitch|corrupt|black image|"
     "segmentation fault|locks up|self-test fail"},
    {CLUE_WRONG_RESULTS,
     "garbage|gibberish|wrong result|incorrect result|wrong output|nonsense|"
     "wrong numbers|wrong answer|wrong values|results are wrong|incorrect output|l2 error"},
    {CLUE_LISTED_TWICE, SUBJECT "& twice|two times|duplicate| doubled|two "
                                "identical&!tried|install|reboot| ran | run |fast|slow"},
    {CLUE_WRONG_DEVICE, "integrated|igpu|onboard| apu |wrong gpu|wrong device|wrong card&"
                        "instead of|rather than|wrong gpu|wrong device|wrong card|always &"
                        " uses| picks| chooses| selects| runs on| takes|running on|using"},
    {CLUE_NO_GPU,
     " cpu |pocl&instead of|rather than|falls back|fall back| only &"
     " uses| picks| chooses| selects| runs on|running on|using| list| show|falls back"},
    {CLUE_NEEDS_FP16, "fp16|half precision|half-precision|half type&" BAD "|requir|need"},
    {CLUE_NEEDS_FP64, "fp64|double precision|double-precision|double type&" BAD "|requir|need"},
    {CLUE_REFUSED, "image support&" BAD},
    {CLUE_REFUSED,
     "requir|need|want|at least|demand&opencl 1.2|opencl 2|opencl c 1.2|opencl c 2|opencl 3"},
    {CLUE_ONLY_VIDEO_GROUP, "group& video& in | member|added|belong|joined&!is member of"},
    {CLUE_LESSER_SLOT, " riser| x1 |pcie 2|pcie2| gen2|chipset|thunderbolt|atomics| fx-|phenom"},
    {CLUE_WANTS_CPU, "processor| cpu &as an opencl device|as a device|opencl on "},
    {CLUE_BUFFER_LIMIT, "allocat|buffer&4gb|4 gb|4gib|4 gib|2gb|2 gb|2 gib|2gib|quarter|25%&"
                        "more than|larger|bigger|over |above|limit|beyond|exceed|only"},
    {CLUE_LONG_KERNEL,
     "kernel&long-running|long running|longer than|runs for|more than|after about&"
     "second|long-running|long running"},
    {CLUE_SMALL_MEMORY,
     "256mb|256 mb|512mb|512 mb|256 mib|512 mib& only |just |insufficient|too little"},
    {CLUE_BUILD_FAILS,
     "kernel|opencl program&compil|build&fail|error|n't |cannot&!dkms|module|linux|header"},
    {CLUE_EMPTY_BUILD_LOG, "build log|compiler log|compiler's log&empty|blank|nothing"},
    {CLUE_REFUSED, " mark| flag|shown as|listed as|shows as& unsupported|disabled|not supported"},
    {CLUE_REFUSED, "device| gpu | card & is disabled|gets disabled| disables "
                   "&!bios|firmware|integrated|igpu|onboard"},
    {CLUE_EVERY_PROGRAM,
     " even | every |simplest|trivial|hello world|any kernel|all kernels|any program&" BAD},
    {CLUE_REFUSED, " reject| refus|discard|blacklist| skips |unsupported|too old&"
                   "driver|device|gpu| card| rx |radeon|platform|mesa|clover&!atomics|processing "
                   "mode|rocm|kfd|runtime"},
    {CLUE_DEV_NAME_FAILS,
     "libopencl.so |libopencl.so:&" LOADS "&" BAD "|exception&!libopencl.so.1|enoent| => /"},
    {CLUE_LOADER_FAILS,
     "opencl runtime|opencl library|library opencl|library 'opencl|dll opencl|"
     "exception: opencl|opencl loader|icd loader&failed to load|unable to load|not load|n't load|"
     "not be loaded|dllnotfound|unsatisfiedlink|failed to open|failed to locate"},
    {CLUE_MODULE_FAILS,
     "amdgpu|i915|nvidia|kernel module|kernel driver|dkms&module|modprobe|dkms|lsmod|kernel driver&"
     "not load|n't load|not be loaded|n't be loaded|fails to load|failed to load|unable to load|no "
     "longer load|"
     "could not insert|fails to build|failed to build|not build|n't build|not found in "
     "dir&!uvm|canberra"},
    {CLUE_MODULE_FAILS, "-display unclaimed| nomodeset&!remov|without"},
    {CLUE_HAS_NO_GPU,
     "have no gpu|has no gpu|n't have a gpu|not have a gpu|without a gpu|without gpu|"
     "cpu-only|no graphics card|no dedicated gpu|no video card&!platform"},
    {CLUE_OTHER_USER_WORKS,
     "another account|second account|other account|another user|other user|"
     "different user|different account|second user|new user&!users report|other users have"},
    {CLUE_DRIVER_UPGRADED,
     "upgrad|updat|moved to|went from|went to&after|since|broke|stopped|until|from&"
     "rocm|mesa|driver|runtime|amdgpu|opencl-|-opencl"},
    {CLUE_NO_GPU,
     "opencl|number of&gpus: 0|devices: 0|gpus 0|gpus found: 0|devices found: 0&!platform"},
    {CLUE_NO_GPU,
     " platform&is not there|n't there|is missing|is gone|not appear|n't appear&!clover"},
    {CLUE_NO_PLATFORM,
     "error|fail&clgetplatformids&!segfault|segmentation| in clget|undefined|success"},
    {CLUE_SOMETHING_WORKS,
     " works| worked| working| fine| sees | finds | detects| can use| uses the gpu| is there| it's "
     "there&!" BAD "|game|gaming|vulkan|opengl|glx|graphics|display|desktop|steam|nvidia-smi|cuda|"
     "nvenc|vaapi|va-api|"
     "transcod|lspci|windows|cpu|rocminfo| hip |pytorch|compil|build|install"},
    {CLUE_NOTHING_INSTALLED, "never install|not install|n't install&anything|any driver|any "
                             "opencl|any extra|any other|any special"},
    {CLUE_NOTHING_INSTALLED, "default|stock|out of the box|out-of-the-box|that came "
                             "with|preinstalled& only | just &driver"},
    {CLUE_NOTHING_INSTALLED,
     "fresh |freshly|clean install|brand-new&ubuntu|fedora|debian|mint|arch |manjaro|suse|pop!"},
    {CLUE_TOOK_CPU,
     "selecting device|selected device|using device|using opencl device|running on device&"
     "pthread|cpu-|llvmpipe| core tm|-core processor| xeon"},
    {CLUE_HAS_DEVICE, " device 0: | device 1: |using device|selected device|using opencl "
                      "device|selecting device&!" BAD},
    {CLUE_READY_IMAGE, "immich|frigate|openvino|rocm/|opencl-intel|opencl mod|davincibox|tdarr"},
    {CLUE_ONLY_VIDEO_GROUP, "usermod|gpasswd|adduser&video"},
    {CLUE_IN_GROUPS, "usermod|gpasswd|adduser&render"},
    {CLUE_ONLY_DRI_PASSED, "/dev/dri& added|present&! not |n't "},
    {CLUE_ONLY_OTHERS, "clinfo& only | just & list| show| report| sees | finds &pocl| "
                       "cpu|intel|nvidia|igpu|integrated&! root |sudo|when "},
    {CLUE_WORKS_AS_ROOT, ROOT
     "& get | gives | prints | produce& full |complete|expected|everything|the gpu|the card&!" BAD
     "| same "},
    {CLUE_HAS_ROCM, "usecase=&opencl&!legacy"},
    {CLUE_USES_DKMS, "dkms|akmod&!no-dkms|remov|without"},
    {CLUE_SDK_LOADER, "cuda&/libopencl.so.1& => |no version information"},
    {CLUE_COMPILER_SPEAKS, "<kernel>:|<source>:|<stdin>:|.cl:|compilesource:& error: "},
    {CLUE_LACKS_LIBRARY, "libtinfo.so.5|libncurses.so.5|libamd_comgr&enoent|" BAD},
    {CLUE_NO_GPU, " no amd | no nvidia | no intel &platform|device"},
    {CLUE_SDK_SCRIPT, "setvars|oneapi-vars"},
    {CLUE_POWERED_OFF,
     "prime-select|envycontrol|optimus-manager|supergfx|system76-power|prime profile|graphics mode&"
     " intel |integrated&!nvidia mode|on-demand|hybrid"},
    {CLUE_SMALL_BAR,
     "rebar|resizable bar|resizeable bar|re-size bar& no | not |n't |without|disabled| off |lacks"},
    {CLUE_WORD_SIZE, "32-bit|32 bit|32bit| i386| i686&program|app|wine|binary|executable|game"},
    {CLUE_READ_ONLY_HOME, "home|cache&read-only|read only|not writable|unwritable|n't writable"},
    {CLUE_SELINUX, "label=disable|label:disable&" GOOD "&!" BAD},
    {CLUE_WANTS_CPU, "cl_device_type_cpu&!null"},
    {CLUE_LOADER_VARIABLE,
     "ocl_icd_vendors|opencl_vendor_path|ocl_icd_filenames&!unset|not set|n't set|tried|help"},
    {CLUE_ROCM_CLINFO, "/opt/rocm|/opt/amdgpu|rocm's |amd's &opencl/bin|clinfo"},
    {CLUE_ROCMINFO_WORKS, "rocminfo| hip |pytorch&" GOOD "&! only |" BAD "|" PAST "|" ROOT},
    {CLUE_WORKS_OUTSIDE,
     "clinfo| the host|outside|natively|native package|native build|terminal|by hand|"
     "distro package|distribution's package|deb package| .deb | rpm |clean shell|other "
     "programs|other opencl|other app|other software|otherwise|from apt|from source|"
     "system python|system's python|locally|at the desktop&" GOOD "|does outside&!" BAD "|" PAST
     "|" ROOT
     "| only |nvidia-smi|rocminfo|below|following|this:|vulkan|inside&gpu| card| fine| work|"
     "device|correctly| it | it's |opencl|platforms|proper|does outside|radeon| rx | gtx | rtx | "
     "arc "
     "|geforce|vega| gfx"},
    {CLUE_WORKS_AS_ROOT,
     ROOT "&" GOOD "&!" BAD "| apt | dnf |dmesg|lspci| too | same|still| find /"},
    {CLUE_WORKS_AS_ROOT,
     "only|unless|until|need|require|except&" ROOT "&clinfo|opencl|gpu| work| run&! apt "},
    {CLUE_WORKS_AS_ROOT, ROOT "& fine| work|succe&!" BAD "| too | also |still| apt | dnf "},
    {CLUE_FAILS_OUTSIDE, " native| the host|outside|distribution's package|distro package& same | "
                         "too | also |either| both &" BAD "| same &! work| fine| only "},
    {CLUE_FAILS_AS_ROOT, ROOT "& same|still|either|no difference|n't help|not help|even |"
                              "nothing| too | also &! work| fine|succe"},
    {CLUE_IN_GROUPS, "group& render& in | member|added|belong|joined&! not |n't |group-add"},
    {CLUE_LACKS_GROUPS,
     "group& render| video& not in |not a member|not member|n't in |not belong|n't belong"},
    {CLUE_STRICT_UNIT, "protectsystem=strict|privatedevices=true|privatedevices=yes|"
                       "devicepolicy=closed|devicepolicy=strict|memorydenywriteexecute=true|"
                       "memorydenywriteexecute=yes"},
    {CLUE_SELINUX, "selinux&denial|denie|block&! no | not |n't "},
    {CLUE_SELINUX, "selinux|setenforce&permissive|setenforce 0|disabl| off & work| fine| "
                   "fix|appear&! not |n't |still|nothing"},
    {CLUE_AFTER_SUSPEND,
     "suspend| resum| sleep|hibernat| wak| woke&after|from|since|until|when|once"},
    {CLUE_AFTER_UPGRADE,
     "upgrad|updat|moved to&after|since|broke|stopped|until|today|yesterday|last|before"},
    {CLUE_WORKED_BEFORE,
     "used to|no longer|stopped working|worked|vanish|disappear| broke|any more|anymore"},
    {CLUE_OLDER_WORKS,
     "downgrad|revert|roll back|rolling back|rolled back|going back|went back| older |"
     "previous &" LAYER "&" CURES "&!" BAD},
    {CLUE_RESTART_CURES,
     "restart&service|client|boinc|daemon|systemctl&" CURES "&! not |n't |still|nothing"},
    {CLUE_RESTART_CURES,
     "restart&service|client|boinc|daemon&until|unless|have to|need to|only after"},
    {CLUE_VIDEO_WORKS,
     "vaapi|va-api|vainfo| qsv|quick sync|quicksync|transcod&" GOOD "&!" BAD "|tone|" PAST},
    {CLUE_VIDEO_WORKS,
     "vulkan& works| runs fine| is fine&!" BAD "|" PAST "|pipe|host|outside|desktop|game"},
    {CLUE_VIDEO_WORKS, "va_opendriver returns 0|vaapi driver: "},
    {CLUE_CONDA_BRIDGED, "ocl-icd-system|ocl_icd_wrapper&" NOT_HAD},
    {CLUE_LEFT_OUT, "./amdgpu-install|./amdgpu-pro-install|amdgpu-install --usecase=&"
                    "!opencl|rocm|workstation|compute"},
    {CLUE_BUILT_WITHOUT,
     "built|compiled|build&without opencl|no opencl support|opencl support is disabled"},
    {CLUE_BUILT_WITHOUT, "no such filter&_opencl"},
    {CLUE_NO_OPENCL_IN_IT, "blender 3.|blender 4.|blender 5.|blender-3.|blender-4."},
    {CLUE_SECOND_FOLDER, "/usr/share/opencl|/usr/local/etc/opencl|/usr/etc/opencl"},
    {CLUE_WORKS_AS_ROOT, ROOT "& once | after & work| appear| list&!" BAD},
    {CLUE_ROOT_CURES, ROOT "& once | after | until | first |afterwards| then "},
    {CLUE_WORKED_BEFORE, PAST "&" GOOD "&!" BAD},
    {CLUE_WRONG_DEVICE, "integrated|igpu|onboard& picks| chooses| selects|defaults to&! not |n't "},
    {CLUE_SECURE_BOOT, "secure boot|secureboot&enabled| on &!disabled| off"},
    {CLUE_CUDA_WORKS, "nvidia-smi| cuda |nvenc|nvdec&" GOOD "|driver version:|cuda version:&!" BAD
                      "|" PAST "|came with"},
    {CLUE_CUDA_WORKS, " cuda api cuda "},
    {CLUE_NODES_PASSED, "--gpus|runtime=nvidia|runtime nvidia|runtime: nvidia|nvidia-docker|"
                        "--privileged|nvidia.com/gpu|device /dev/kfd|device=/dev/kfd|- /dev/kfd|"
                        "nvidia runtime|container toolkit|container-toolkit|distrobox|"
                        " --nv | --rocm |nvidia_visible_devices|nvidia_driver_capabilities"},
    {CLUE_NODES_PASSED, "/dev/kfd& pass| map| mount| give| gave&! not |n't "},
    {CLUE_ONLY_DRI_PASSED,
     "/dev/dri&device /dev|device=/dev|- /dev| bind| pass| map| mount| give| gave&! not |n't "},
    {CLUE_NO_NODES_PASSED, "docker run |podman run &!...|\\"},
    {CLUE_HAS_ROCM, "rocm|opencl=rocr|opencl-amd |libamdocl64&" NOT_HAD},
    {CLUE_HAS_AMDGPU_PRO,
     "amdgpu-pro|amdgpu-install|opencl=legacy|opencl=pal|amdocl-orca| pro driver&" NOT_HAD},
    {CLUE_HAS_AMD_OPENCL,
     "rocm-opencl|rocm opencl|rocm's opencl|opencl=|usecase=opencl|opencl-amd|libamdocl|"
     "opencl/bin|rocm-dkms|rocm-dev&" NOT_HAD},
    {CLUE_HAS_MESA,
     "mesa-opencl|mesa-libopencl|opencl-mesa|mesa's opencl|mesa opencl|mesa.opencl&" NOT_HAD},
    {CLUE_HAS_CLOVER, "clover|opencl 1.1|libmesaopencl&" NOT_HAD},
    {CLUE_CLOVER_DEVICE, " drm 2.| drm 3.&llvm 3.|llvm 4.|llvm 5.|llvm 6.|llvm 7.|llvm 8.|llvm 9.|"
                         "llvm 10.|llvm 11.|llvm 12.|llvm 13.|llvm 14.&!opengl|renderer|glx"},
    {CLUE_HAS_RUSTICL, "rusticl&!not installed|uninstall|remov"},
    {CLUE_HAS_POCL, " pocl&" NOT_HAD},
    {CLUE_CLBLAST, "clblast"},
    {CLUE_HAS_BEIGNET, "beignet&" NOT_HAD},
    {CLUE_HAS_NVIDIA, "opencl-nvidia|nvidia-opencl|libnvidia-compute|drv-nvidia-cuda&" NOT_HAD},
    {CLUE_HAS_INTEL, "intel-opencl|compute-runtime|compute runtime|libigdrcl| neo |intel's runtime|"
                     "intel's opencl runtime|intel's opencl driver&" NOT_HAD},
    {CLUE_DRIVER_INSTALLED, "install| set up| built |extrapackages&driver|runtime| opencl | "
                            "sdk|extrapackages|opencl-icd&" NOT_HAD},
    {CLUE_DRIVER_INSTALLED, "clinfo|opencl& works| fine| lists my| shows my| sees "},
    {CLUE_DRIVER_INSTALLED, "nvidia-driver|nvidia-3|nvidia-4|nvidia-5|proprietary driver&" NOT_HAD},
    {CLUE_DRIVER_UPGRADED, "upgrad|updat&new nvidia|new driver|newer driver"},
    {CLUE_NO_REBOOT, "reboot|restart& not |n't |without|yet to&!help|fix|change|work|differ|solve"},
    {CLUE_DRIVER_REMOVED,
     DRIVER_PACKAGE "&not installed|uninstall|remov|purg| away &!reinstall|mesa"},
};

/* Where the program runs. People also name these to rule them out. */
static const struct phrase settings[] = {
    {CLUE_SERVICE,
     "systemd|as a service|systemctl start|systemctl restart|systemctl status|"
     "system service| daemon|/var/lib/boinc|fah-client|fahclient|execstart=|the service|"
     "its service&!docker.service|docker daemon|systemd-|systemd/udev|systemd 2"},
    {CLUE_CONDA, "conda |conda:|conda/|conda2|conda3|conda-|conda's|mamba|miniforge|bioconda"},
    {CLUE_BUNDLED, "appimage|/tmp/.mount_|/opt/resolve|steam-runtime|core22|fahcore"},
    {CLUE_FROM_DESKTOP, "launcher|desktop icon|application menu|the menu|gnome menu|kde menu|start "
                        "menu|shortcut|.desktop|app menu|its icon"},
    {CLUE_REMOTE, " ssh |headless|remote login| cron"},
    {CLUE_WSL, " wsl|-wsl|/wsl/|subsystem for linux|/dev/dxg"},
    {CLUE_DESKTOP_GUEST, "virtualbox|virtual box|vmware workstation|vmware player|parallels"},
    {CLUE_VIRTUAL_MACHINE,
     "virtualbox|virtual box|vmware|hyper-v|parallels|virtual machine| vm | vps |github actions|"
     " ci |travis|qemu&!passthrough|passed through|pass-through"},
};

/* Where the failing program is confined. Any other kind replaces a mere container. */
static const struct {
    enum sandbox sandbox;
    const char *pattern;
} sandboxes[] = {
    {SANDBOX_CONTAINER, " container| lxc| lxd|kubernetes|singularity|apptainer|distrobox"},
    {SANDBOX_DOCKER, "docker|--gpus|nvidia/cuda"},
    {SANDBOX_PODMAN, "podman"},
    {SANDBOX_SNAP, " snap | snap.|/snap/|snapcraft"},
    {SANDBOX_FLATPAK, "flatpak|flathub|/app/bin/"},
};

/* Blanks what a clause denies: "no conda", "I don't use Docker". But "it works without conda" and
 * "but not the Snap" tell where it fails. */
static void drop_denied(char *clause)
{
    static const char *const denials[] = {" no ",          " not in a ",      " not ",
                                          "n't ",          " without ",       " never ",
                                          " neither ",     " nor ",           " non-",
                                          " rather than ", " instead of ",    " removed ",
                                          " uninstalled ", " switched from ", " moved from "};
    if (text_starts(clause, " but not ") || text_matches(clause, " without & work| fine&!" BAD))
        return;
    for (size_t i = 0; i < COUNT_OF(denials); i++) {
        for (char *at = clause; (at = strstr(at, denials[i]));) {
            at += strlen(denials[i]);
            for (bool goes_on = true; goes_on && *at;) {
                size_t length = strcspn(at, " ");
                goes_on =
                    text_find_word("a an the any my use using used have windows", at, length) >= 0;
                memset(at, '_', length);
                at += length;
                goes_on |= text_starts(at, " or ");
                at += text_starts(at, " or ") ? strlen(" or ") : goes_on && *at;
            }
        }
    }
}

static void read_phrases(bool *clues, const struct phrase *table, size_t count, const char *clause)
{
    EACH_OF (phrase, phrase, table, count)
        clues[phrase->clue] = clues[phrase->clue] || text_matches(clause, phrase->pattern);
}

static bool names_release(const char *clause)
{
    for (const char *at = clause; (at = strchr(at + 1, '.'));)
        if (ascii_is_digit(at[-1]) && ascii_is_digit(at[1]))
            return true;
    return false;
}

/* A release without a name, as in "5.4 was fine", is one of whatever was last named with one. */
static void read_releases(struct paste *paste, const char *clause, bool works)
{
    char last[32] = "";
    for (const char *at = clause + 1; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " "), major = strspn(at, "0123456789");
        size_t minor = major && at[major] == '.' ? strspn(at + major + 1, "0123456789") : 0;
        if (minor && major <= 2 && minor <= 2) {
            char release[sizeof paste->failing_release], *failing = paste->failing_release;
            STORE_PART(release, at, major + 1 + minor);
            bool is_bare = !*last || text_find_word("with on in under from to and or but while "
                                                    "whereas though although",
                                                    last, strlen(last)) >= 0;
            if (!is_bare)
                STORE(paste->failing_release, !works && text_matches(last, LAYER) ? release : "");
            else if (works && *failing && strcmp(failing, release) != 0)
                paste->has_two_releases |=
                    labs(strtol(failing, NULL, 10) - strtol(at, NULL, 10)) <= 3;
        }
        STORE_PART(last, at, length);
        at += length;
    }
}

/* Whether one of the nouns follows "no" or "0", past a few adjectives: "no usable mining devices".
 */
static bool counts_none(const char *clause, const char *nouns)
{
    for (const char *at = clause; *at && at[1]; at += 1 + strcspn(at + 1, " ")) {
        if (text_find_word("no 0 zero", at + 1, strcspn(at + 1, " ")) < 0 ||
            (at[1] == '0' && at > clause && !text_matches(clause, "found|detected|available")))
            continue;
        const char *word = at + 1 + strcspn(at + 1, " ");
        for (int i = 0; i < 4 && word[0] && word[1]; i++) {
            size_t length = strcspn(++word, " :");
            if (text_find_word(nouns, word, length) >= 0)
                return true;
            if (text_find_word("such other more longer problem problems error errors issue issues "
                               "with on in for of the my to at and or from discrete dedicated "
                               "integrated cuda hip vulkan",
                               word, length) >= 0)
                break;
            word += strcspn(word, " ");
        }
    }
    return false;
}

static void read_clause(struct paste *paste, const char *clause)
{
    struct snapshot *snapshot = paste->snapshot;
    if (!text_matches(
            clause,
            "platform #|on platform|found for|found in|possibly no| null |have no|has no gpu")) {
        snapshot->clues[CLUE_NO_GPU] |= counts_none(clause, "device devices gpu gpus accelerators");
        snapshot->clues[CLUE_NO_PLATFORM] |=
            counts_none(clause, "platform platforms") && !strstr(clause, "matching") &&
            !text_matches(clause, " no amd| no nvidia| no intel| no gpu| no suitable");
    }
    bool works =
        text_matches(clause, " work| fine| is well| ok | runs | ran well| was good&!" BAD) ||
        text_matches(clause, " had no | has no &trouble|problem|issue&!install") ||
        text_matches(clause, "unaffected|not affected|n't affected");
    read_releases(paste, clause, works);
    paste->doubles_fail |= text_matches(clause, "float64| f64 | doubles &kernel|opencl&" BAD);
    if (names_release(clause) && works) {
        paste->release_works = true;
        paste->layer_works |= text_matches(clause, LAYER);
        /* "It worked with 2.10", of the driver whose release is known. */
        const char *other = text_after(clause, " with ");
        paste->has_two_releases |= other && ascii_is_digit(*other) && snapshot->software.rocm[0];
    }
    char affirmed[LINE_BYTES + 16];
    STORE(affirmed, clause);
    drop_denied(affirmed);
    read_phrases(snapshot->clues, phrases, COUNT_OF(phrases), clause);
    read_phrases(snapshot->clues, settings, COUNT_OF(settings), affirmed);
    enum sandbox *sandbox = &snapshot->system.sandbox;
    for (size_t i = 0; i < COUNT_OF(sandboxes); i++)
        if ((*sandbox == SANDBOX_NONE || *sandbox == SANDBOX_CONTAINER) &&
            text_matches(affirmed, sandboxes[i].pattern))
            *sandbox = sandboxes[i].sandbox;
}

/* The length of the clause that starts at a space, up to the space that ends it. */
static size_t clause_length(const char *words)
{
    const char *at = words + 1;
    for (; *at && at[1]; at++)
        if (*at == ' ' && (strchr(".;!?", at[-1]) ||
                           text_find_word("but while whereas although though however yet", at + 1,
                                          strcspn(at + 1, " ")) >= 0))
            break;
    return (size_t)(at - words);
}

/* Programs also print "not" and "error" when all is well, but after a label, a mark or a time. */
static bool is_complaint(const struct line *line, const char *clause, bool in_listing)
{
    const char *text = line->text;
    if (in_listing && !strchr(".?!:", text[strlen(text) - 1]) && !text_matches(clause, SPEAKER))
        return false;
    bool is_labelled = text[strcspn(text, " ") - 1] == ':' || text_ends(line->words, " no ");
    bool is_prose =
        text_ends(text, ".") ||
        text_matches(clause,
                     " i | my | the | it | is | are | does| has | with | for | but | on |n't ");
    return ascii_is_letter(*text) && !is_labelled && is_prose &&
           text_matches(
               clause,
               BAD "|wrong|problem|why |nobody| only | idle| quits| exits| abort| stops |inactive|"
                   "unusable|unsupported|gets disabled|used to work|trouble| hangs| hung | "
                   "freez|stuck| stalls|never return| slow&"
                   "!no complaint|no problem|no error|without error|without trouble|without "
                   "problem|nothing went wrong| i only ");
}

static void read_names(struct program_facts *program, const struct line *line)
{
    static const char *const services[][3] = {
        {"boinc", "boinc-client", "boinc"},
        {"fah-client", "fah-client", "fah-client"},
        {"fahclient", "FAHClient", "fahclient"},
        {"jellyfin", "jellyfin", "jellyfin"},
    };
    for (size_t i = 0; i < COUNT_OF(services) && !program->unit[0]; i++) {
        if (strstr(line->words, services[i][0])) {
            STORE(program->unit, services[i][1]);
            STORE(program->user, services[i][2]);
        }
    }
    static const char *const programs[] = {"darktable", "resolve",      "hashcat",
                                           "blender",   "folding@home", "llama.cpp"};
    for (size_t i = 0; i < COUNT_OF(programs) && !program->name[0]; i++)
        if (strstr(line->words, programs[i]) && (i != 1 || strstr(line->text, "Resolve")))
            STORE(program->name, programs[i]);
    const char *id = text_after(line->text, "flatpak run ");
    while (id && *id == '-')
        id = text_after(id, " ");
    if (id && !program->application[0])
        STORE_PART(program->application, id, strcspn(id, " `"));
}

void clues_read_line(struct paste *paste, const struct line *line)
{
    struct snapshot *snapshot = paste->snapshot;
    bool *clues = snapshot->clues;
    char clause[LINE_BYTES + 16];
    for (const char *at = line->words; at[0] && at[1];) {
        size_t length = clause_length(at), kept = length - (strchr(".;!?", at[length - 1]) != NULL);
        memcpy(clause, at, kept);
        memcpy(clause + kept, " ", 2);
        /* "It finds no GPU, but as root it does." */
        if (text_ends(clause, " does ") || text_ends(clause, " did ") ||
            text_ends(clause, " it is ") || text_ends(clause, " it can "))
            memcpy(clause + kept, " work ", sizeof " work ");
        read_clause(paste, clause);
        if (is_complaint(line, clause, paste->clinfo.begun)) {
            clues[CLUE_COMPLAINT] = true;
            /* What introduces a listing is a person's, as is a contraction. */
            paste->has_speaker |=
                strstr(clause, "n't ") ||
                !(paste->clinfo.begun || paste->tools.begun || paste->best.begun ||
                  paste->tool_state.has_device || paste->tool_state.in_other_api);
        }
        /* What clinfo says is often set against the rest with a mere comma. */
        char *joint = strstr(line->text, ", clinfo ") ? strstr(clause, " clinfo ") : NULL;
        /* "And" may join two statements, or two words of one. */
        joint = joint ? joint : strstr(clause, " and ");
        if (joint) {
            read_clause(paste, joint);
            joint[1] = '\0';
            read_clause(paste, clause);
        }
        at += length;
    }
    read_names(&snapshot->program, line);
    clues[CLUE_CONDA] |= text_starts(line->text, "(base) ");

    paste->has_speaker |= text_matches(line->words, SPEAKER "|? ");
    clues[CLUE_LISTED_TWICE] |=
        text_matches(line->words, "two devices| 2 devices|two gpus| 2 gpus&have one |have only "
                                  "one|only have one|a single card|a single gpu");
    paste->has_two_cards |= text_matches(
        line->words, " two cards| two gpus| 2 cards| 2 gpus|both cards|both gpus| identical | 2x ");
    if (!line->is_command && !strchr(".?!", line->text[strlen(line->text) - 1]))
        paste->ends_without_device =
            strstr(line->words, "error") && message_has_status(line->text, -1);
    paste->has_error |=
        text_matches(line->words, " error| failed&! no error|without error| 0 error");
    paste->has_loader |= text_matches(line->words, "opencl library&and loaded");
    paste->has_add_on |= text_matches(line->words, "luxcore|prorender|add-on|addon|plugin");
    paste->quotes_clinfo |= text_matches(line->words, "clinfo| device name ");
    paste->user_ran_clinfo |= line->is_command && text_matches(line->command, "clinfo&! sudo ");
    paste->lists_loader |= text_matches(line->words, "libopencl.so.1") && !line->is_command &&
                           text_matches(line->command, "ldconfig| ls |locate |find &!.so.1");
    paste->lists_dev_name |= text_matches(line->words, "libopencl.so ");
    clues[CLUE_CRASHES] |= strstr(line->command, "clinfo") &&
                           text_matches(line->words, "segmentation fault|core dumped| aborted ");
}

void clues_finish(struct paste *paste)
{
    struct snapshot *snapshot = paste->snapshot;
    bool *clues = snapshot->clues;
    /* Beside a listing, such words count only from a person. */
    clues[CLUE_COMPLAINT] &= paste->has_speaker || !snapshot->device_count;
    clues[CLUE_NO_GPU] |= !any_gpu_works(snapshot) &&
                          log_matches(snapshot, "HSA_STATUS_ERROR&hsa api|eneric error|rocminfo");
    EACH_LINE (line, snapshot) {
        clues[CLUE_NO_PLATFORM] |= message_has_status(line->text, -1001);
        /* Programs that go through all platforms get this from each empty one, and go on. */
        clues[CLUE_NO_GPU] |= message_has_status(line->text, -1) && !paste->tool_lists_gpu &&
                              (snapshot->gpu_count > 0 || snapshot->platform_count == 0);
    }
    /* But one whose last word it is has stopped there. */
    if (paste->ends_without_device && paste->tool_lists_gpu)
        clues[CLUE_NO_GPU] = clues[CLUE_EMPTY_PLATFORM] = true;
    /* What a listing shows outweighs what is said. */
    clues[CLUE_FOUND_AGAIN] &= !paste->has_empty_listing && !clues[CLUE_NO_PLATFORM];
    clues[CLUE_ONE_OF_TWO] &= paste->has_two_cards && !clues[CLUE_NO_PLATFORM];
    EACH_GPU (gpu, snapshot)
        clues[CLUE_ONE_OF_TWO] &=
            gpu->pci.vendor_id == snapshot->gpus[0].pci.vendor_id && !chip_is_integrated(gpu);
    clues[CLUE_NO_GPU] = (clues[CLUE_NO_GPU] && !clues[CLUE_FOUND_AGAIN]) || clues[CLUE_ONE_OF_TWO];
    /* An upgrade that went well names two releases too. */
    bool troubled = clues[CLUE_COMPLAINT] || clues[CLUE_FAILS_AT_WORK] ||
                    clues[CLUE_WRONG_RESULTS] || clues[CLUE_NO_GPU] || clues[CLUE_NO_PLATFORM] ||
                    paste->has_error || snapshot->log_count;
    clues[CLUE_OLDER_WORKS] |= troubled && ((paste->release_works && paste->has_two_releases) ||
                                            (paste->layer_works && clues[CLUE_AFTER_UPGRADE]));
    /* ZLUDA runs CUDA's programs on other makers' cards. */
    clues[CLUE_CUDA_WORKS] &= !paste->has_zluda;
    /* Rusticl hides fp64 until it is asked. */
    clues[CLUE_NEEDS_FP64] |= paste->doubles_fail && clues[CLUE_HAS_RUSTICL] &&
                              !strstr(variable_value(snapshot, "RUSTICL_FEATURES"), "fp64");
    clues[CLUE_AFTER_UPGRADE] |= clues[CLUE_DRIVER_UPGRADED];
    clues[CLUE_WORKED_BEFORE] |= clues[CLUE_OLDER_WORKS];
    clues[CLUE_COMPLAINT] |= clues[CLUE_OLDER_WORKS] && !snapshot->device_count;
    clues[CLUE_FAILS_AT_WORK] |= clues[CLUE_OLDER_WORKS] && !snapshot->device_count;
    /* Programs try several names, and a status can only come from a loader. */
    if (paste->has_loader || clues[CLUE_NO_PLATFORM] || paste->tool_lists_gpu)
        clues[CLUE_LOADER_FAILS] = clues[CLUE_DEV_NAME_FAILS] = false;
    clues[CLUE_NO_GPU] |= clues[CLUE_LOADER_FAILS] || clues[CLUE_DEV_NAME_FAILS];
    clues[CLUE_WRONG_DEVICE] |= clues[CLUE_TOOK_CPU] && any_gpu_works(snapshot);
    clues[CLUE_NO_GPU] |= clues[CLUE_TOOK_CPU] && !any_gpu_works(snapshot) && clues[CLUE_COMPLAINT];
    clues[CLUE_LEFT_OUT] &= !clues[CLUE_HAS_AMD_OPENCL];
    clues[CLUE_NO_OPENCL_IN_IT] &= !paste->has_add_on;
    /* The sudo is the restart's. */
    clues[CLUE_WORKS_AS_ROOT] &= !clues[CLUE_RESTART_CURES];
    clues[CLUE_COMPLAINT] |= paste->has_speaker && (clues[CLUE_NO_PLATFORM] || clues[CLUE_NO_GPU] ||
                                                    (paste->has_error && !snapshot->device_count));
    clues[CLUE_NO_DEV_NAME] = paste->lists_loader && !paste->lists_dev_name;
    clues[CLUE_WORKS_AS_ROOT] |= paste->best.by_root && any_gpu_works(snapshot) &&
                                 paste->user_ran_clinfo && !paste->user_sees_gpu;
    clues[CLUE_NO_GPU] |=
        clues[CLUE_WORKS_AS_ROOT] && (clues[CLUE_COMPLAINT] || paste->user_ran_clinfo);
    clues[CLUE_HAS_MESA] |= clues[CLUE_HAS_CLOVER] || clues[CLUE_HAS_RUSTICL];
    clues[CLUE_NO_GPU] |=
        !any_gpu_works(snapshot) && log_matches(snapshot, "not a GPU|not have any devices");
    clues[CLUE_PROGRAM_HAS_GPU] = paste->tool_lists_gpu && snapshot->program.name[0] &&
                                  !clues[CLUE_NO_GPU] && !clues[CLUE_NO_PLATFORM] &&
                                  !paste->quotes_clinfo;
    /* These programs are packaged as services. */
    clues[CLUE_SERVICE] |= snapshot->program.unit[0] && !snapshot->system.sandbox &&
                           (any_gpu_works(snapshot) || clues[CLUE_WORKS_OUTSIDE]);
    clues[CLUE_ONLY_DRI_PASSED] &= !clues[CLUE_NODES_PASSED];
    clues[CLUE_NO_NODES_PASSED] &= !clues[CLUE_NODES_PASSED] && !clues[CLUE_ONLY_DRI_PASSED];
    clues[CLUE_IN_GROUPS] &= !clues[CLUE_LACKS_GROUPS];
    /* Without a sandbox to be outside of, clinfo's own output outweighs words about it. */
    bool whole = clues[CLUE_PLATFORMS_LISTED];
    EACH_PLATFORM (platform, snapshot)
        whole &= !platform->cut_off;
    if (whole && snapshot->system.sandbox == SANDBOX_NONE && !clues[CLUE_ROCM_CLINFO] &&
        !clues[CLUE_CONDA] && !clues[CLUE_SERVICE] && !clues[CLUE_WSL])
        clues[CLUE_WORKS_OUTSIDE] = false;
}
