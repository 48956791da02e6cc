! Hands a Fortran array to Weft. See columns.cpp.
program columns
  use iso_c_binding, only: c_double, c_int
  implicit none

  interface
    integer(c_int) function accumulate_columns(a, rows, count) bind(c)
      import :: c_double, c_int
      integer(c_int), value :: rows, count
      real(c_double), intent(inout) :: a(rows, count)
    end function
  end interface

  real(c_double) :: a(3, 2)
  integer :: i

  a = reshape([(real(i, c_double), i = 1, 6)], shape(a))
  if (accumulate_columns(a, size(a, 1), size(a, 2)) /= 0) error stop
  print '(a, 6(1x, i0))', 'sums:', nint(a)
end program
