"""Each way to get Weft, as a user's project outside the checkout takes it, built with CXX."""

import json
import os
import pathlib
import re
import shutil
import sys

from harness import BUILD, CXX, ROOT, Case

USER = pathlib.Path(__file__).parent / "user"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
VERSION = re.search(r"project\(weft VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
SOVERSION = VERSION.rpartition(".")[0]
JOB = f"""formula {2 * 99 + 1}
reduction {100**2}
kernel {sum(i * i for i in range(100))}
jit {99 * 3 * 3}
caught ShapeError
"""
MAIN = JOB + "counted\ncaught IndexError\n"
# Two ranks give four elements of 1 + 2.
PARTS = f"mpi {4 * 3}\nxla {4 * 3**2}\ncaught ShapeError\n"
FILES = "npz [1. 2. 3. 4.]\n"
FORMATS = "hdf5 [1. 2. 3.]\nnetcdf [1. 2. 3.]\n"


class Using(Case):
    def needed(self, binary):
        return re.findall(r"\(NEEDED\).*\[(.+)\]", self.output("readelf", "--dynamic", binary))

    def assert_links(self, program, libraries):
        own = [name for name in self.needed(program) if "weft" in name]
        self.assertCountEqual(own, [f"lib{name}.so.{SOVERSION}" for name in libraries])

    def assert_runs(self, program, shared):
        self.assert_links(program, ["weft"] if shared else [])
        self.assertEqual(self.output(program), MAIN)
        # It touches no file.
        self.assertNotRegex(" ".join(self.needed(program)), "lib(zip|png|z[.])")

    def assert_parts_run(self, program):
        self.assert_links(program, ["weft", "weft_mpi", "weft_xla"])
        plugin = os.environ["WEFT_PJRT_PLUGIN"]
        self.assertEqual(self.output("mpirun", "-n", "2", program, plugin), PARTS)

    def assert_formats_run(self, program, shared):
        self.assert_links(program, ["weft", "weft_hdf5", "weft_netcdf"] if shared else [])
        self.assertEqual(self.output(program), FORMATS)

    def complaint(self, *options):
        """Of a project that cannot be configured, without CMake's line breaks."""
        return " ".join(self.refusal(*self.configure(*options), CXX=CXX).split())

    def project(self, *lines):
        start = ["cmake_minimum_required(VERSION 3.22)", "project(user VERSION 7 LANGUAGES CXX)"]
        (self.folder / "CMakeLists.txt").write_text("\n".join([*start, *lines]))

    def configure(self, *options):
        return ["cmake", "-G", "Ninja", "-S", ".", "-B", "build", *options]

    def build(self, *options):
        self.output(*self.configure(*options), CXX=CXX)
        # A build of the library may outlast the limit of an ordinary command.
        process = self.start("cmake", "--build", "build", "--parallel", "2")
        said = "".join(process.communicate())
        self.assertEqual(process.returncode, 0, said)

    def install(self):
        self.output("cmake", "--install", BUILD, "--prefix", self.folder / "first")
        return (self.folder / "first").rename(self.folder / "moved")

    def pack(self, generator, pattern):
        self.output("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", ".")
        [package] = self.folder.glob(pattern)
        return package

    def pkg_config(self, prefix, *options):
        folder = next(prefix.rglob("weft.pc")).parent
        return self.output("pkg-config", *options, PKG_CONFIG_PATH=folder).split()

    def shared_flags(self, prefix, name):
        [folder] = self.pkg_config(prefix, "--variable=libdir", name)
        return [*self.pkg_config(prefix, "--libs", name), f"-Wl,-rpath,{folder}"]

    def links(self, prefix, *names):
        """The flags of each kind of link, as the manual gives them."""
        archives = self.pkg_config(prefix, "--static", "--libs", *names)
        return {
            "shared": [flag for name in names for flag in self.shared_flags(prefix, name)],
            "static": ["-Wl,-Bstatic", *archives, "-Wl,-Bdynamic"],
        }

    def check_installation(self, prefix):
        """The job is compiled once, and the short main.cpp by each route."""
        self.assertEqual(self.pkg_config(prefix, "--modversion", "weft"), [VERSION])
        self.assertEqual(self.output(prefix / "bin/weft", "--version").strip(), VERSION)
        self.assertIn("C compiler", self.output(prefix / "bin/weft", "info"))

        compiler = [CXX, "-std=c++20", *STRICT, "-fvisibility=hidden", "-fPIC"]
        sources = [USER / "job.cpp", USER / "main.cpp", USER / "files.cpp"]
        self.output(*compiler, *self.pkg_config(prefix, "--cflags", "weft"), "-c", *sources)
        links = self.links(prefix, "weft")
        for kind, flags in links.items():
            with self.subTest(route="pkg-config", kind=kind):
                self.output(CXX, "main.o", "job.o", *flags, "-o", kind)
                self.assert_runs(f"./{kind}", kind == "shared")
                self.output(CXX, "files.o", *flags, "-o", "files")
                self.assertEqual(self.output("./files"), FILES)
            with self.subTest(route="plugin", kind=kind):
                self.output(CXX, "-shared", "job.o", *flags, "-o", f"{kind}.so")
                load = f"import ctypes; ctypes.CDLL('./{kind}.so').job()"
                self.assertEqual(self.output(sys.executable, "-c", load), JOB)
        with self.subTest("a program and its library share Weft's state and exceptions"):
            self.output(CXX, "main.o", "./shared.so", *links["shared"], "-o", "host")
            self.assert_runs("./host", shared=True)

        self.project(
            "find_package(weft 1.0 REQUIRED)",
            f'add_executable(main "{USER}/main.cpp" job.o)',
            "target_link_libraries(main PRIVATE weft::weft)",
            "add_executable(files files.o)",
            "set_target_properties(files PROPERTIES LINKER_LANGUAGE CXX)",
            "target_link_libraries(files PRIVATE weft::weft)",
        )
        choices = {"": False, "-DBUILD_SHARED_LIBS=ON": True, "-DWEFT_SHARED=OFF": False}
        for option, shared in choices.items():
            with self.subTest(route="find_package", option=option):
                self.build(f"-DCMAKE_PREFIX_PATH={prefix}", *option.split())
                self.assert_runs("build/main", shared)
                self.assertEqual(self.output("build/files"), FILES)


class Tarball(Using):
    def test_it_works_wherever_it_is_unpacked(self):
        package = self.pack("TGZ", f"weft-{VERSION}-linux-*.tar.gz")
        self.output("tar", "-xf", package)
        self.check_installation(self.folder / package.name.removesuffix(".tar.gz"))


class Deb(Using):
    def test_it_works_and_names_what_it_needs(self):
        package = self.pack("DEB", f"weft_{VERSION}_*.deb")
        self.output("dpkg", "-x", package, "root")
        prefix = self.folder / "root/usr"
        self.check_installation(prefix)

        # What Debian's own tool finds in the binaries must be there, and besides only a C compiler.
        (self.folder / "debian").mkdir()
        (self.folder / "debian/control").touch()
        binaries = [prefix / "bin/weft", *prefix.rglob(f"libweft.so.{VERSION}")]
        found = self.output("dpkg-shlibdeps", "-O", *binaries)
        depends = self.output("dpkg", "--field", package, "Depends").strip()
        least, given = (dict(re.findall(r"([\w.+-]+) \(>= (.+?)\)", s)) for s in (found, depends))
        self.assertEqual(given.keys(), least.keys())
        for name, version in least.items():
            self.output("dpkg", "--compare-versions", given[name], ">=", version)
        self.assertEqual([d for d in depends.split(", ") if "(" not in d], ["gcc | c-compiler"])


class Installing(Using):
    def test_cmake_refuses_what_is_not_there(self):
        prefix = self.install()
        for path in prefix.rglob("weft-mpi-*.cmake"):
            path.unlink()
        for request, message in {
            "2.0": "compatible",
            "COMPONENTS sycl": "weft::sycl is no part of Weft. The components are: hdf5, mpi,",
            "COMPONENTS mpi": "weft::mpi was not installed",
        }.items():
            self.project(f"find_package(weft {request} REQUIRED)")
            self.assertIn(message, self.complaint(f"-DCMAKE_PREFIX_PATH={prefix}"))


class Parts(Using):
    def test_they_work_as_shared_libraries_from_a_moved_installation(self):
        prefix = self.install()
        self.project(
            "find_package(weft REQUIRED COMPONENTS mpi xla)",
            f'add_executable(parts "{USER}/parts.cpp")',
            "target_link_libraries(parts PRIVATE weft::mpi weft::xla)",
        )
        self.build(f"-DCMAKE_PREFIX_PATH={prefix}", "-DWEFT_SHARED=ON")
        self.assert_parts_run("build/parts")

        flags = [*self.shared_flags(prefix, "weft-mpi"), *self.shared_flags(prefix, "weft-xla")]
        self.output("mpicxx", *(self.folder / "build").rglob("parts.cpp.o"), *flags)
        self.assert_parts_run("./a.out")

    def test_the_file_formats_link_in_every_way(self):
        prefix = self.install()
        self.project(
            "find_package(weft REQUIRED COMPONENTS hdf5 netcdf)",
            "add_executable(formats formats.o)",
            "set_target_properties(formats PROPERTIES LINKER_LANGUAGE CXX)",
            "target_link_libraries(formats PRIVATE weft::hdf5 weft::netcdf)",
        )
        flags = self.pkg_config(prefix, "--cflags", "weft-hdf5", "weft-netcdf")
        self.output(CXX, "-std=c++20", *STRICT, *flags, "-c", USER / "formats.cpp")
        for kind, flags in self.links(prefix, "weft-hdf5", "weft-netcdf").items():
            with self.subTest(kind):
                shared = kind == "shared"
                self.output(CXX, "formats.o", *flags)
                self.assert_formats_run("./a.out", shared)
                self.build(f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWEFT_SHARED={shared}")
                self.assert_formats_run("build/formats", shared)

    def test_only_xla_is_there_without_being_asked_for(self):
        where = f"-DCMAKE_PREFIX_PATH={self.install()}"
        program = f'add_executable(parts "{USER}/parts.cpp")'
        self.project(
            "find_package(weft REQUIRED)",
            "if(TARGET weft::mpi OR NOT TARGET weft::xla)",
            "  message(FATAL_ERROR wrong)",
            "endif()",
            "add_subdirectory(inner)",
        )
        inner = self.folder / "inner/CMakeLists.txt"
        inner.parent.mkdir()
        links = f"{program}\ntarget_link_libraries(parts PRIVATE weft::netcdf weft::mpi weft::xla)"
        inner.write_text(links)
        said = self.complaint(where)
        for part in ("mpi", "netcdf"):
            advice = f"Write: find_package(weft REQUIRED COMPONENTS {part})"
            self.assertIn(f"weft::{part} is installed, but was not asked for. {advice}", said)
        self.assertNotIn("weft::hdf5", said)

        inner.write_text(f"find_package(weft REQUIRED COMPONENTS mpi netcdf)\n{links}")
        self.output(*self.configure(where))
        self.assertEqual(self.errors, "")

    def test_a_part_says_what_it_lacks(self):
        prefix = self.install()
        [config] = prefix.rglob("weft-config.cmake")
        config.write_text(re.sub(r"libnetcdf\w*\.so[.\d]*", "libnetcdf.so.0", config.read_text()))
        options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON"]
        self.project("find_package(weft REQUIRED COMPONENTS mpi netcdf)")
        said = self.complaint(*options)
        self.assertIn("weft::mpi is installed, but needs an MPI", said)
        self.assertIn("weft::netcdf is installed, but needs libnetcdf.so.0", said)

        self.project(
            "find_package(weft REQUIRED OPTIONAL_COMPONENTS hdf5 netcdf)",
            'message(STATUS "found ${weft_hdf5_FOUND} ${weft_netcdf_FOUND}")',
        )
        self.assertIn("found TRUE FALSE", self.output(*self.configure(*options)))


class Fetched(Using):
    def fetching(self):
        """From a repository of the files as they are now, committed or not."""
        origin = self.folder / "origin"
        for name in ("cmake", "include", "src", "tools"):
            shutil.copytree(ROOT / name, origin / name)
        shutil.copy(ROOT / "CMakeLists.txt", origin)
        git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@weft.invalid"]
        for command in ("init -b main", "add .", "commit --no-gpg-sign -m Weft"):
            self.output(*git, *command.split())
        return [
            "include(FetchContent)",
            f"FetchContent_Declare(weft GIT_REPOSITORY {origin.as_uri()} GIT_TAG main)",
            "FetchContent_MakeAvailable(weft)",
            f'add_executable(main "{USER}/main.cpp" "{USER}/job.cpp")',
            "target_link_libraries(main PRIVATE weft::weft)",
        ]


class Embedding(Fetched):
    def test_nothing_leaks_into_the_parent(self):
        self.project(
            "enable_testing()",
            *self.fetching(),
            "set_target_properties(main PROPERTIES EXPORT_COMPILE_COMMANDS ON)",
        )
        self.output(*self.configure(), CXX=CXX)
        build = self.folder / "build"

        commands = json.loads((build / "compile_commands.json").read_text())
        self.assertEqual(len(commands), 2)
        for entry in commands:
            flags = {word for word in entry["command"].split() if word.startswith("-")}
            own = {f"-I{build}/_deps/weft-src/include", "-std=gnu++20", "-o", "-c"}
            self.assertLessEqual(flags, own)

        cache = self.output("cmake", "-N", "-LA", "build")
        self.assertIn("CMAKE_BUILD_TYPE:STRING=\n", cache)
        foreign = r"(?m)^(?!WEFT_|FETCHCONTENT_|GIT_|CMAKE_(?!INSTALL_\w+DIR))\w+(?=:)"
        self.assertEqual(re.findall(foreign, cache), [])
        self.assertIn("Total Tests: 0", self.output("ctest", "--test-dir", "build", "-N"))
        self.output("cmake", "--install", "build", "--prefix", "prefix")
        self.assertFalse((self.folder / "prefix").exists())
        steps = self.output("ninja", "-C", "build", "-t", "commands", "all")
        self.assertNotIn("libweft.so", steps)
        self.assertRegex(steps, "-O2 -fno-fast-math .*weft.dir")

    def test_a_part_that_is_off_names_its_option(self):
        self.project(*self.fetching(), "target_link_libraries(main PRIVATE weft::hdf5)")
        self.assertRegex(self.complaint(), r"weft::hdf5 is left out.* set\(WEFT_WITH_HDF5 ON\)")


class Fetching(Fetched):
    def test_it_builds_without_warnings_and_runs(self):
        """This is the one test that builds the library again."""
        self.project(
            *self.fetching(),
            f'add_executable(parts "{USER}/parts.cpp")',
            "target_link_libraries(parts PRIVATE weft::mpi weft::xla)",
            f'add_executable(formats "{USER}/formats.cpp")',
            "target_link_libraries(formats PRIVATE weft::hdf5 weft::netcdf)",
        )
        self.build(
            "-DBUILD_SHARED_LIBS=ON",
            "-DCMAKE_BUILD_TYPE=None",  # optimising would take longer
            "-DWEFT_WARNINGS_AS_ERRORS=ON",
            *(f"-DWEFT_WITH_{part}=ON" for part in ("HDF5", "MPI", "NETCDF")),
            f"-DWEFT_PJRT_INCLUDE_DIR={os.environ['WEFT_PJRT_INCLUDE_DIR']}",
        )
        self.assert_runs("build/main", shared=True)
        self.assert_parts_run("build/parts")
        self.assert_formats_run("build/formats", shared=True)
        self.build("-DWEFT_SHARED=OFF")
        self.assert_runs("build/main", shared=False)
        self.assert_formats_run("build/formats", shared=False)
