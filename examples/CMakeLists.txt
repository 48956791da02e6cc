add_executable(tour tour.cpp)
target_link_libraries(tour PRIVATE weft::weft)

add_executable(denoise denoise.cpp demo_io.cpp stb.cpp)
target_link_libraries(denoise PRIVATE weft::weft)
weft_use_headers(denoise stb/stb_image.h libstb-dev)
