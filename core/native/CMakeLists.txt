cmake_minimum_required(VERSION 3.18)
project(safegap_native LANGUAGES CXX)
