// Three experiments with a spectral shallow-water model of the atmosphere.
//
//   shallow_water [steady|jet|recover [TRUNCATION [OUTPUT]]]
//
// `jet` and `recover` draw the vorticity in OUTPUT.png, and save their states in OUTPUT.npy.
// `jet` also writes each day's fields to OUTPUT.nc. If it is stopped, the same command continues it
// from OUTPUT.checkpoint.npz.
#include "shallow_water.hpp"

#include <filesystem>
#include <iostream>
#include <weft/netcdf.hpp>

#include "globe.hpp"
#include "picture.hpp"
#include "progress.hpp"

using namespace demo;

void run(const ShallowWater& model, Spectra& state, int hours, const std::string& label) {
  const auto advance = jit([&](Spectra& s) { model.advance_an_hour(s); });
  with_progress(label, hours, [&](int) { advance(state); });
}

/// Saves the states, and draws them side by side.
void write(const ShallowWater& model, const std::vector<Spectra>& states, const std::string& name) {
  std::vector<Array<double>> globes;
  for (const Spectra& state : states) {
    const auto [u, v, zeta, h] = model.on_grid(state);
    globes.push_back(globe(model.sphere, zeta / 1e-4, 0.4 * pi, 400));
  }
  write_picture(name + ".png", concatenate(globes, 2));
  save(name + ".npy", stack(states));
}

/// Case 2 of Williamson and others (1992): a flow in geostrophic balance, which must not change.
/// With a tilted axis, it crosses the poles of the grid.
void steady(int truncation) {
  for (const double tilt : {0.0, pi / 4, pi / 2 - 0.05}) {
    const ShallowWater model(truncation, 0, tilt);
    const Sphere& sphere = model.sphere;
    const Fields &lat = sphere.latitude, &lon = sphere.longitude;
    const double speed = 2 * pi * radius / (12 * day);
    const double dip = (radius * rotation + speed / 2) * speed;
    const Fields steady_height = (2.94e4 - dip * square(model.coriolis / (2 * rotation))) / gravity;
    Spectra state =
        model.state_of(speed * (cos(lat) * std::cos(tilt) + cos(lon) * sin(lat) * std::sin(tilt)),
                       -speed * sin(lon) * std::sin(tilt), steady_height);
    run(model, state, 5 * 24, "five days");

    const auto [u, v, zeta, h] = model.on_grid(state);
    const Fields error = abs(h - steady_height);
    std::cout << "tilt " << tilt << ": height errors l1 "
              << (sphere.average(error) / sphere.average(steady_height)).item() << ", l2 "
              << sqrt(sphere.average(square(error)) / sphere.average(square(steady_height))).item()
              << ", max " << (max(error) / max(steady_height)).item() << std::endl;
  }
}

/// Appends a day's fields to a file that follows the CF conventions, on a regular grid.
void record(netcdf::File& file, const ShallowWater& model, const Spectra& state, int days) {
  const std::int64_t rows = 2 * state.shape(1);
  const Array<double> lat = (arange<double>(rows) + 0.5) * 180 / rows - 90;
  const Array<double> lon = arange<double>(2 * rows) * 180 / rows;
  if (days == 0) {
    file.set_attributes({{"Conventions", "CF-1.8"}, {"title", "An unstable jet in shallow water"}});
    file.write("lat", lat, {"lat"}, {{"units", "degrees_north"}, {"standard_name", "latitude"}});
    file.write("lon", lon, {"lon"}, {{"units", "degrees_east"}, {"standard_name", "longitude"}});
  }
  file.append("time", days, {"time"}, {{"units", "days since 2000-01-01"}});
  const auto add = [&](const char* name, const Fields& field, const char* what, const char* units) {
    const Array<double> values =
        interpolated(model.sphere, field, lat(all(), newaxis) * (pi / 180), lon * (pi / 180));
    file.append(name, values, {"time", "lat", "lon"}, {{"long_name", what}, {"units", units}});
  };
  const auto [u, v, zeta, h] = model.on_grid(state);
  add("u", u, "eastward wind", "m s-1");
  add("v", v, "northward wind", "m s-1");
  add("zeta", zeta, "relative vorticity", "s-1");
  add("h", h, "height of the surface", "m");
}

/// All that a run of `jet` needs in order to go on.
struct Checkpoint {
  int truncation = 0;
  Spectra state;
  int next_day = 0;
  std::vector<Spectra> drawn{};
};

/// A barotropic instability rolls the jet up into vortices. The picture shows days 4, 5 and 6.
void jet(int truncation, const std::string& output) {
  const ShallowWater model(truncation);
  const std::string path = output + ".checkpoint.npz";
  const bool restarts = std::filesystem::exists(path);
  Checkpoint now =
      restarts ? load_tree<Checkpoint>(path) : Checkpoint{truncation, model.unstable_jet()};
  if (now.truncation != truncation) {
    throw Error(path + " is from an unfinished run at truncation " +
                std::to_string(now.truncation) + ". Finish that run, or delete the file.");
  }
  if (restarts) std::cout << "restarting from " << path << '\n';
  netcdf::File file(output + ".nc", restarts ? netcdf::Mode::append : netcdf::Mode::create);
  file.truncate("time", now.next_day);

  while (now.next_day <= 6) {
    const int days = now.next_day++;
    if (days > 0) run(model, now.state, 24, "day " + std::to_string(days));
    if (days >= 4) now.drawn.push_back(now.state);
    record(file, model, now.state, days);
    const auto [u, v, zeta, h] = model.on_grid(now.state);
    std::cout << "day " << days << ": mean height " << model.sphere.average(h).item()
              << " m, energy " << model.sphere.average(h * (u * u + v * v + gravity * h) / 2).item()
              << " m^3/s^2, fastest northward wind " << max(v).item() << " m/s" << std::endl;
    file.flush();  // so that the checkpoint is never ahead of the records on the disk
    save(path, now);
  }
  file.close();
  write(model, now.drawn, output);
  std::filesystem::remove(path);
}

/// Variational data assimilation: finds a state, with its height, from the winds of the next six
/// hours. The picture shows the first guess, the result and the truth.
void recover(int truncation, const std::string& output) {
  constexpr int hours = 6, rounds = 30;
  const ShallowWater model(truncation);
  const Sphere& sphere = model.sphere;
  const auto winds = [&](const Spectra& state) -> Fields {
    const auto [u, v, zeta, h] = model.on_grid(state);
    return stack(std::tie(u, v));
  };

  const Spectra first_guess = model.unstable_jet();
  Spectra truth = first_guess;
  run(model, truth, 5 * 24, "the truth");
  Fields seen = empty({hours, 2, sphere.rings.samples()});
  Spectra later = truth;
  for (int k = 0; k < hours; ++k) {
    run(model, later, 1, "observing");
    seen(k) = winds(later);
  }

  const auto misfit = [&](Spectra state) {
    Array<double> total = zeros({});
    for_n(hours, [&](const Expr<std::int64_t>& k) {
      model.advance_an_hour(state);
      total += sum(sphere.average(square(winds(state) - seen(k)))) / (2 * hours);
    });
    return total;
  };
  // Steepest descent, with distance measured by energy. The flow nearly conserves that, so one
  // step length suits all fields and scales. An order above 0 also stands for its negative.
  const Array<double> per_energy = stack(
      std::tuple(-model.laplacian, -model.laplacian, full_like(model.laplacian, 1e4 / gravity)));
  const Array<double> rate =
      per_energy(all(), newaxis) * model.is_kept * where(sphere.order > 0, 0.5, 1.0);
  const auto improve = jit([&](Spectra& state) { state -= rate * grad(misfit)(state); });
  Spectra guess = first_guess;
  with_progress("descending", rounds, [&](int) { improve(guess); });

  const auto report = [&](const char* name, const Spectra& state) {
    const auto [u, v, zeta, h] = model.on_grid(state - truth);
    std::cout << name << ": misfit " << misfit(state).item() << ", wind error "
              << sqrt(sphere.average(u * u + v * v)).item() << " m/s, height error "
              << sqrt(sphere.average(h * h)).item() << " m\n";
  };
  report("first guess", first_guess);
  report("recovered", guess);
  write(model, {first_guess, guess, truth}, output);
}

int main(int argc, char** argv) try {
  const std::string experiment = argc > 1 ? argv[1] : "jet";
  const int truncation = argc > 2 ? std::atoi(argv[2]) : experiment == "jet" ? 85 : 21;
  const std::string output = argc > 3 ? argv[3] : experiment;
  const char* usage =
      "usage: shallow_water [steady|jet|recover [TRUNCATION [OUTPUT]]], with a truncation from 5 "
      "to 1000";
  if (argc > 4 || truncation < 5 || truncation > 1000) throw Error(usage);

  if (experiment == "steady") steady(truncation);
  else if (experiment == "jet") jet(truncation, output);
  else if (experiment == "recover") recover(truncation, output);
  else throw Error(usage);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
